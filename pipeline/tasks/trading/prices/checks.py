"""Holding what the names say against what the values show."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.tasks.tables.numbers import is_missing
from pipeline.tasks.trading.prices.guessing import (
    NEARLY_ALL,
    SEARCHED_COLUMNS,
    find_bar,
    spans_a_bar,
)
from pipeline.tasks.trading.prices.names import (
    PRICES,
    find_fields,
    is_other_price,
    is_quantity_name,
    split_affix,
)
from pipeline.tasks.trading.prices.sample import Sample, typical

_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.=:/ -]{0,11}")
_LONG_SAMPLE = 20  # steps; over fewer, a few tickers can look like one's bars by chance


def contradiction(sample: Sample, fields: Mapping[str, int]) -> str | None:
    """Why these columns cannot be these fields."""
    names = sample.table.names
    high, low, close, adjusted = map(fields.get, ("high", "low", "close", "adj_close"))
    if high is not None and low is not None and sample.share_above(high, low) < 0.5:
        return f"the high is below the low in most rows ({names[high]!r} and {names[low]!r})"
    if close is not None and adjusted is not None:
        own, raw = (typical(sample.steps(column)) for column in (adjusted, close))
        if sample.is_epoch(adjusted) or (len(sample.steps(close)) > 2 and own > 5 * raw + 0.1):
            return f"column {adjusted + 1} is no adjusted close, as it does not follow the close"
    return None


def text_for_numbers(sample: Sample, fields: Mapping[str, int]) -> str | None:
    for field in PRICES:
        if (column := fields.get(field)) is not None and not sample.has_numbers(column):
            cells = sample.table.cells[column].dropna().astype("str")
            if cells[~is_missing(cells)].str.contains("[:a-zA-Z]").any():
                return f"column {column + 1}, the {field}, holds no numbers"
    return None


def swapped_ends(sample: Sample, fields: Mapping[str, int]) -> str | None:
    """A bar opens near the last close. The other way round, the agent would see the future."""
    if not sample.dated or not {"open", "close"} <= fields.keys():
        return None
    open_, close = fields["open"], fields["close"]
    forward, backward = sample.steps(open_, close), sample.steps(close, open_)
    if len(forward) >= 4 and typical(backward) < typical(forward) / (
        2 if len(forward) >= _LONG_SAMPLE else 5
    ):
        return "the open and the close seem to be swapped, as each bar closes near the last open"
    return None


def unnamed_prices(sample: Sample, fields: Mapping[str, int], unused: Sequence[int]) -> str | None:
    """A price of the bar under a name that we do not know must not be replaced by the close."""
    names, known = sample.table.names, {key: fields[key] for key in PRICES if key in fields}
    if len(known) == len(PRICES) or "close" not in known:
        return None
    bar = find_bar(sample, [c for c in unused if not is_other_price(names[c])], known)
    if bar and ({"high", "low"} <= known.keys() or _moves_within(sample, bar)):
        for field in (field for field in PRICES if field in bar and field not in known):
            return f"the column {names[bar[field]]!r} is not known, but looks like the {field}"
    return None


def left_out(
    names: Sequence[str], series: Mapping[str, Mapping[str, int]], unused: Sequence[int]
) -> str | None:
    """Why fields seem to have been taken for tickers, or missed, for more words in their names."""
    kinds = [own.keys() & {*PRICES, "adj_close"} for own in series.values()]
    missing = set(PRICES[:3] if len(kinds) > 1 else ["close", "adj_close"]).difference(*kinds)
    for name in (names[column] for column in unused):
        fields = {*find_fields([name]), *(split_affix(name) or ())[:1]}
        if missing & fields and (len(kinds) > 1 or "close" in name.lower()):
            return f"going by its names would leave the column {name!r} unused"
    if sorted(map(sorted, kinds)) == [["adj_close"], ["close"]]:
        return "its close and its adjusted close would be read as two tickers"
    return None


def one_instrument(sample: Sample, columns: Sequence[int]) -> str | None:
    """Why these columns are not the closes of so many tickers."""
    names = sample.table.names
    tickers = all(_TICKER.fullmatch(names[column]) for column in columns)
    if len(columns) < 2 or (tickers and len(columns) > SEARCHED_COLUMNS):
        return None
    columns = columns[:SEARCHED_COLUMNS]
    bar = find_bar(sample, columns, {})
    if bar and _moves_within(sample, bar) and (not tickers or _beyond_chance(sample, bar)):
        return (
            f"{names[bar['high']]!r} and {names[bar['low']]!r} look like one ticker's high and low"
        )
    quantities = [column for column in columns if sample.is_quantity(column)]
    fields = [c for c in columns if is_other_price(names[c]) or is_quantity_name(names[c])]
    if 0 < len(quantities) < len(columns) and (not tickers or len(columns) < 4):
        return f"{names[quantities[0]]!r} looks like a volume, not a price"
    if len(fields) > len(columns) / 2 and not (tickers and _far_apart(sample, fields)):
        return f"{names[fields[0]]!r} names a field, not a ticker"
    return None


def initials_form_a_bar(sample: Sample, fields: Mapping[str, int]) -> bool:
    """O, H, L, C and V are tickers too."""
    open_, high, low = fields["open"], fields["high"], fields["low"]
    ordered = not min(sample.share_above(high, open_), sample.share_above(open_, low)) < NEARLY_ALL
    return ordered and (spans_a_bar(sample, high, low) or sample.distance(high, low) < 0.1)


def _moves_within(sample: Sample, bar: Mapping[str, int]) -> bool:
    """A close lands anywhere in its bar, unlike a fund between two others on the same index."""
    high, low, close = (sample.logs(bar[field]) for field in ("high", "low", "close"))
    wide = (high > low) & ~np.isnan(close)
    return bool(wide.sum() > 1 and np.std((close - low)[wide] / (high - low)[wide]) > 0.1)


def _beyond_chance(sample: Sample, bar: Mapping[str, int]) -> bool:
    if len(sample.steps(bar["close"])) >= (_LONG_SAMPLE if "open" in bar else 3 * _LONG_SAMPLE):
        return True
    if "open" not in bar:
        return False
    gap = typical(sample.steps(bar["open"], bar["close"]))
    return gap < 0.4 * sample.distance(bar["open"], bar["close"])


def _far_apart(sample: Sample, columns: Sequence[int]) -> bool:
    return all(sample.distance(columns[0], column) > 0.02 for column in columns[1:])
