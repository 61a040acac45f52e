"""How a file is laid out: long, wide, one ticker or blocks. Names and values must agree on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from pipeline.tasks.tables.reading import SUFFIXES
from pipeline.tasks.tables.table import DataError, Table
from pipeline.tasks.trading.options import ReadOptions
from pipeline.tasks.trading.prices import checks
from pipeline.tasks.trading.prices.blocks import block_ranges, cut_block, date_columns
from pipeline.tasks.trading.prices.guessing import columns_hint, unnamed_dates
from pipeline.tasks.trading.prices.header import (
    field_row,
    given_header,
    listed,
    named_columns,
    with_field_row,
)
from pipeline.tasks.trading.prices.names import (
    BAR_FIELDS,
    EVENTS,
    SKIP,
    find_fields,
    find_initials,
    is_date_name,
    same_name,
)
from pipeline.tasks.trading.prices.sample import Sample
from pipeline.tasks.trading.prices.series import Series, closes_only, series_by_name
from pipeline.tasks.trading.prices.volume import find_volume


@dataclass(frozen=True)
class PriceLayout:
    table: Table  # with one header row: the one that names the fields
    file_names: list[str]  # the file's own names, which the option `columns` may have replaced
    date: int
    time: int | None
    ticker: int | None  # a long file's column of tickers; `series` then has a single entry
    series: Series
    named: bool  # false if the columns are closes under their tickers' names
    volume_in_money: bool = False

    @property
    def unused(self) -> list[int]:
        fields = (column for own in self.series.values() for column in own.values())
        used = {self.date, self.time, self.ticker, *fields}
        return [column for column in range(len(self.file_names)) if column not in used]


def find_layouts(table: Table, options: ReadOptions) -> list[PriceLayout]:
    """One for the file, or one for each block that has its own dates."""
    header = given_header(table, options.columns, options.decimal)
    names = field_row(header)
    dates = date_columns(table, names)
    if ranges := block_ranges(names, dates):
        return _blocks(replace(table, header=header), ranges, dates, options)
    layout = _Finder(table, header, options, _file_ticker(table)).layout()
    others = [column for column in dates if column != layout.date]
    if len(layout.series) > 1 and not options.columns:
        for column in others:
            if (
                not table.cells[column].equals(table.cells[layout.date])
                and column > layout.date + 1
            ):
                raise DataError(
                    f"{table.path} has a second column of dates, column {column + 1}, and it is "
                    "unclear which prices belong to it. Put each ticker's prices after its dates."
                )
    return [layout]


def _blocks(
    table: Table, ranges: list[range], dates: list[int], options: ReadOptions
) -> list[PriceLayout]:
    layouts = []
    for columns, date in zip(ranges, dates, strict=True):
        block, date = cut_block(table, columns), date - columns.start
        names = list(field_row(block.header))
        above = [cell for row in block.header if row != names for cell in row if cell]
        label = next((cell for cell in above if not find_fields([cell])), "")
        if not is_date_name(names[date]):  # a ticker's name stands over its dates
            label = label or names[date]
        if len(names) == 2 and not names[1]:
            names[1] = "close"
        names[date] = "date"
        layouts.append(_Finder(block, [names], options, label).layout())
    if any(layout.ticker is None and "" in layout.series for layout in layouts):
        hint = [SKIP] * table.cells.shape[1]
        for number, (columns, layout) in enumerate(zip(ranges, layouts, strict=True), 1):
            hint[columns[layout.date]] = "date"
            for field, column in next(iter(layout.series.values())).items():
                hint[columns[column]] = f"{field}_T{number}"
        raise DataError(
            f"{table.path} has {len(ranges)} blocks with their own dates, and no tickers above "
            f"them. Add a row of tickers, or set the option columns=[{','.join(hint)}]"
        )
    return layouts


class _Finder:
    def __init__(
        self, table: Table, header: list[list[str]], options: ReadOptions, default_ticker: str
    ) -> None:
        self._file, self._options = with_field_row(table), options
        self._default_ticker, names = default_ticker, field_row(header)
        self._other_rows = [row for row in header if row is not names]
        self._table = replace(table, header=[names])

    def layout(self) -> PriceLayout:
        table, names, fields = self._table, self._table.names, self._fields()
        date = self._date(fields)
        time = next((column for column in fields.get("time", []) if column != date), None)
        ticker = fields["ticker"][0] if "ticker" in fields else None
        if ticker is not None and _has_fractions(table, ticker):
            ticker = None  # a wide file's prices, of a stock named SYM or CODE
        sample = Sample(table, self._options.decimal, date, time, ticker)
        initials = {} if "close" in fields else find_initials(names)
        if initials and checks.initials_form_a_bar(sample, initials):
            fields |= {field: [column] for field, column in initials.items()}
        extras = {name: self._feature(name) for name in self._options.features}
        reserved = {date, time, ticker, *(column for found in extras.values() for column in found)}
        free = [column for column, name in enumerate(names) if name and column not in reserved]
        kinds = [*BAR_FIELDS] if "adj_close" in fields else [*BAR_FIELDS, "adj_factor"]
        if self._options.checked and {"close", "adj_close"} & fields.keys():
            kinds += EVENTS
        bars = {key: own for key in kinds if (own := [c for c in fields.get(key, []) if c != date])}
        series = series_by_name(table, bars | extras, self._other_rows, free, self._default_ticker)
        named = bool(series)
        if not named:
            if ticker is not None or len(bars) > len(free) / 2 or not free:
                self._refuse(f" has no column of closing prices among {listed(names)}.")
            series = closes_only(table, free)
        for columns in series.values():
            columns |= {name: found[0] for name, found in extras.items() if len(found) == 1}
        file_names = self._file.names if self._file.header else [""] * len(names)
        layout = PriceLayout(table, file_names, date, time, ticker, series, named)
        if not named:
            self._check_tickers(sample, layout)
        by_names = named and self._options.checked and not self._options.columns
        if by_names and (doubt := checks.left_out(names, series, layout.unused)):
            self._refuse(f": {doubt}.")
        return self._checked_bars(sample, layout) if named and len(series) == 1 else layout

    def _fields(self) -> dict[str, list[int]]:
        fields, columns = find_fields(self._table.names), self._options.columns
        if not isinstance(columns, Mapping):
            return fields
        chosen = {key: named_columns(self._table, str(x), "columns") for key, x in columns.items()}
        taken = {column for found in chosen.values() for column in found}
        return {key: found for key, found in fields.items() if not taken & set(found)} | chosen

    def _feature(self, name: str) -> list[int]:
        """A list of `columns` may skip a feature, which then goes by the file's own name."""
        given = any(same_name(name, own) for own in self._table.names) or not self._file.header
        return named_columns(self._table if given else self._file, name, "features")

    def _date(self, fields: dict[str, list[int]]) -> int:
        for own in (fields, *map(find_fields, self._other_rows)):
            if "date" in own:
                return own["date"][0]
        found = unnamed_dates(self._table)
        if found and (found[0] == 0 or len(found) == 1):
            return found[0]
        if found:
            self._refuse(f": {listed([self._table.names[c] for c in found])} could be its dates.")
        raise DataError(
            f"{self._table.path} has no column of dates among {listed(self._table.names)}. "
            "Name it with the option columns={date:NAME}."
        )

    def _check_tickers(self, sample: Sample, layout: PriceLayout) -> None:
        if self._options.columns and not isinstance(self._options.columns, Mapping):
            return
        if doubt := checks.one_instrument(sample, [own["close"] for own in layout.series.values()]):
            self._refuse(
                f" has no column named as a close, and does not seem to list tickers: {doubt}.",
                " If they are tickers, list their names instead.",
            )

    def _checked_bars(self, sample: Sample, layout: PriceLayout) -> PriceLayout:
        [(ticker, fields)], columns = layout.series.items(), self._options.columns
        listing = bool(columns) and not isinstance(columns, Mapping)
        wrong = checks.contradiction(sample, fields)
        if listing:
            wrong = checks.text_for_numbers(sample, fields) or wrong
        elif not columns:
            wrong = wrong or checks.swapped_ends(sample, fields)
        if wrong:
            self._refuse(f": {wrong}.", trust_names=False)
        if not columns and (doubt := checks.unnamed_prices(sample, fields, layout.unused)):
            self._refuse(f": {doubt}.")
        given: Sequence[object] = list(columns or ())
        if "volume" in fields and "volume" in given:
            return layout
        close = fields["close"] if "close" in fields else fields["adj_close"]
        spare = [column for column in layout.unused if layout.table.names[column]]
        volume, in_money = find_volume(sample, fields.get("volume"), close, spare)
        fields = fields if volume is None else fields | {"volume": volume}
        return replace(layout, series={ticker: fields}, volume_in_money=in_money)

    def _refuse(self, problem: str, more: str = "", trust_names: bool = True) -> NoReturn:
        hint = columns_hint(self._file, self._options.decimal, trust_names)
        raise DataError(f"{self._table.path}{problem} {hint}{more}")


def _has_fractions(table: Table, column: int) -> bool:
    return table.cells[column].tail(50).astype("str").str.fullmatch(r"\d+[.,]\d+").mean() > 0.5


def _file_ticker(table: Table) -> str:
    path = table.path
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name
