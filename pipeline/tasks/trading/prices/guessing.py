"""Finding fields by their values: to doubt a header, and to suggest the option `columns`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.tasks.tables.table import Table, is_text
from pipeline.tasks.trading.prices.names import PRICES, SKIP, find_fields, is_other_price
from pipeline.tasks.trading.prices.sample import Sample, dates_in, typical

SEARCHED_COLUMNS = 24
NEARLY_ALL = 0.97
_WIDEST_BAR = 6  # in moves from one bar to the next. A random walk's bars span about two
_CLOCK = re.compile(r"\d\d?:\d\d\S*( ?[AP]M)?", re.IGNORECASE)


def find_bar(sample: Sample, columns: Sequence[int], known: Mapping[str, int]) -> dict[str, int]:
    """A high, a low, and the close and perhaps the open between them. `known` fields stay put."""
    columns = sorted({*columns[:SEARCHED_COLUMNS], *known.values()})
    above = {
        pair
        for pair in itertools.permutations(filter(sample.has_numbers, columns), 2)
        if sample.share_above(*pair) >= NEARLY_ALL
    }
    bars = []
    for high, low in sorted(above, key=lambda pair: (max(pair), pair)):
        if (low, high) in above or not spans_a_bar(sample, high, low):
            continue
        inside = [column for column in columns if {(high, column), (column, low)} <= above]
        pairs = [pair for pair in itertools.permutations(inside, 2) if sample.distance(*pair) > 0]
        pairs.sort(key=lambda pair: typical(sample.steps(*pair)))  # it opens near the last close
        ends = [{"open": first, "close": second} for first, second in pairs]
        for end in [*ends, *({"close": column} for column in inside)]:
            if known.items() <= (bar := end | {"high": high, "low": low}).items():
                bars.append(bar)
                break
    return max(bars, key=len, default={})


def spans_a_bar(sample: Sample, high: int, low: int) -> bool:
    """Two tickers may keep their order too, but then they are many moves apart."""
    move = np.fmax(typical(sample.steps(high)), typical(sample.steps(low)))
    return sample.distance(high, low) <= (0.1 if np.isnan(move) else min(_WIDEST_BAR * move, 1))


def unnamed_dates(table: Table) -> list[int]:
    """The columns whose first cells are dates. Numbers must also rise or fall."""
    top, found = replace(table, cells=table.cells.head(12)), []
    numbers = Sample(top, "point")
    for column in top.cells.columns[:SEARCHED_COLUMNS]:
        if column and (numbers[column] < 1e7).any():
            continue  # a price or an id would pass for a spreadsheet's serial day
        if (dates := dates_in(top, column)) is not None:
            steps = np.diff(dates)
            no_number = not numbers.has_numbers(column)  # so nothing but a date, in any order
            if no_number or (steps >= 0).all() or (steps <= 0).all():
                found.append(column)
    return found


def columns_hint(table: Table, decimal: str | None, trust_names: bool = True) -> str:
    """A sentence with a value of `columns` for this file. `table` has the file's own header."""
    names = table.names if table.header else [""] * table.cells.shape[1]
    fields = {field: found[0] for field, found in find_fields(names).items()}
    if not trust_names:
        fields = {key: c for key, c in fields.items() if key not in (*PRICES, "adj_close")}
    fields = _with_row_labels(table, fields)
    if "date" in fields:
        sample = Sample(table, decimal, fields["date"], fields.get("time"), fields.get("ticker"))
        fields = _with_bars(sample, names, fields)
    if not {"close", "adj_close"} & fields.keys() or "date" not in fields:
        return "A price file needs a column of dates and one of closing prices."
    by_column = {column: field for field, column in fields.items()}
    listed = ",".join(by_column.get(column, SKIP) for column in range(len(names)))
    return (
        f"Its values suggest the option columns=[{listed}]\n"
        f"Check that against the file: {SKIP} skips a column. Single fields can also be "
        "named, as {close:NAME}."
    )


def _with_row_labels(table: Table, fields: dict[str, int]) -> dict[str, int]:
    """Adds the date, the time and the ticker."""
    fields, top = dict(fields), table.cells.iloc[:5000, :SEARCHED_COLUMNS]
    if "date" not in fields:
        if not (dates := unnamed_dates(table)):
            return fields
        fields["date"] = dates[0]
    if fields.get("time") == fields["date"]:
        del fields["time"]
    free = [column for column in top if column not in fields.values()]
    clocks = [c for c in free if is_text(top[c]) and _CLOCK.fullmatch(str(top[c].iloc[0]))]
    if clocks:
        fields.setdefault("time", clocks[0])
    moment = [fields[key] for key in ("date", "time") if key in fields and fields[key] in top]
    repeated = bool(moment) and top.duplicated(moment).any()
    for column in (column for column in free if column not in clocks):
        cells = top[column].astype("str")
        named = not table.header and cells.nunique() == 1 and cells.str.match("[A-Z]").all()
        recurs = cells.nunique() <= len(top) / 2 and not cells.str.fullmatch(r"\d*[.,]\d+").any()
        if named or (repeated and recurs and not top.duplicated([*moment, column]).any()):
            fields.setdefault("ticker", column)
    return fields


def _with_bars(sample: Sample, names: Sequence[str], fields: dict[str, int]) -> dict[str, int]:
    free = [
        column
        for column in range(len(names))[: 2 * SEARCHED_COLUMNS]
        if column not in fields.values()
        and np.mean(sample[column] < 0) < 0.3
        and (sample[column] > 0).any()
        and not sample.is_epoch(column)
    ]
    known = {key: column for key, column in fields.items() if key in PRICES}
    prices = [column for column in free if not sample.is_quantity(column)]
    plain = [column for column in prices if not is_other_price(names[column])]
    fields = fields | (find_bar(sample, plain, known) or find_bar(sample, prices, known))
    if not {"close", "adj_close"} & fields.keys() and prices:
        moving = [column for column in prices if typical(sample.steps(column)) > 0]
        fields["close"] = (moving or prices)[0]
    if (close := fields.get("close")) is None:
        return fields
    for column in (column for column in free if column not in fields.values()):
        drift = typical(np.diff(sample.logs(column) - sample.logs(close)))
        possible = "adj" in names[column].lower() or not is_other_price(names[column])
        if possible and drift < 0.02 * typical(sample.steps(close)):
            fields.setdefault("adj_close", column)
        elif sample.is_quantity(column) or (
            sample.distance(column, close) > 1 and typical(sample.steps(column)) > 0.05
        ):
            fields.setdefault("volume", column)
    return fields
