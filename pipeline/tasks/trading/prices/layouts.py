"""Which columns hold which ticker's bars, in long, wide and one-ticker files."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.errors import suggest
from pipeline.tasks.tables.dates import read_dates
from pipeline.tasks.tables.days import DATE_ORDERS
from pipeline.tasks.tables.reading import SUFFIXES
from pipeline.tasks.tables.table import DataError, Table
from pipeline.tasks.trading.prices.names import (
    BAR_FIELDS,
    FIELDS,
    find_fields,
    same_name,
    split_affix,
)

Columns = Sequence[Any] | Mapping[str, Any] | None  # a name may be a number, or None to skip it
Series = dict[str, dict[str, int]]  # ticker -> field or feature -> column


@dataclass(frozen=True)
class PriceLayout:
    table: Table  # with one header row: the one that names the fields
    date: int
    time: int | None
    ticker: int | None  # a long file's column of tickers; `series` then has a single entry
    series: Series
    named: bool  # false if we only assume that the columns are closes


def find_layout(table: Table, columns: Columns, features: Sequence[str]) -> PriceLayout:
    header = _header(table, columns)
    names = max(header, key=lambda row: (_count_bar_fields(row), len(set(row) - {""})))
    table = replace(table, header=[names])
    fields = find_fields(names)
    if isinstance(columns, Mapping):
        chosen = {field: _named(table, str(name), "columns") for field, name in columns.items()}
        taken = {column for found in chosen.values() for column in found}
        fields = {key: found for key, found in fields.items() if not taken & set(found)} | chosen
    others = [row for row in header if row is not names]
    dated = [own["date"][0] for own in (fields, *map(find_fields, others)) if "date" in own]
    date = dated[0] if dated else _unnamed_date(table)
    time = next((column for column in fields.get("time", []) if column != date), None)
    ticker = fields["ticker"][0] if "ticker" in fields else None
    if ticker is not None and _has_fractions(table, ticker):
        ticker = None  # a wide file's prices, of a stock named SYM or CODE
    extras = {name: _named(table, name, "features") for name in features}
    reserved = {date, time, ticker, *(column for found in extras.values() for column in found)}
    free = [column for column, name in enumerate(names) if name and column not in reserved]
    bars = {
        key: found for key in BAR_FIELDS if (found := [c for c in fields.get(key, []) if c != date])
    }
    series, named = _series_by_name(table, bars, extras, others, free), True
    if not series:
        if ticker is not None or len(bars) > len(free) / 2 or not free:
            raise DataError(
                f"{table.path} has no column of closing prices among {_listed(names)}. "
                "Name it with the option columns={close:NAME}."
            )
        series, named = _closes_only(table, free), False
    for own in series.values():
        own |= {name: found[0] for name, found in extras.items() if len(found) == 1}
    return PriceLayout(table, date, time, ticker, series, named)


def _header(table: Table, columns: Columns) -> list[list[str]]:
    width = table.cells.shape[1]
    if isinstance(columns, Mapping):
        for field in columns:
            if field not in FIELDS:
                raise DataError(f"columns: there is no field '{field}'. {suggest(field, FIELDS)}")
    elif columns:
        names = [str(name or "") for name in columns]
        advice = "To go by the file's own header, set the option columns=[]." * bool(table.header)
        if len(names) != width:
            raise DataError(
                f"columns has {len(names)} names, but {table.path} has {width}. {advice}"
            )
        for given, own in zip(names, table.names, strict=True):
            meant, found = (find_fields([name]).keys() & BAR_FIELDS for name in (given, own))
            if meant and found and meant != found:
                raise DataError(f"columns has '{given}' where {table.path} has '{own}'. {advice}")
        return [names]
    if not table.header:
        raise DataError(
            f"{table.path}, row {table.cells.index[0]}: the data begins with no header above it. "
            f"Name its {width} columns in order with the option columns, as in "
            "columns=[date,open,high,low,close,volume,adj_close]."
        )
    return table.header


def _has_fractions(table: Table, column: int) -> bool:
    return table.cells[column].tail(50).astype("str").str.fullmatch(r"\d+[.,]\d+").mean() > 0.5


def _count_bar_fields(row: list[str]) -> int:
    fields = find_fields(row)
    return sum(len(fields.get(field, [])) for field in BAR_FIELDS)


def _named(table: Table, wanted: str, option: str) -> list[int]:
    found = [column for column, name in enumerate(table.names) if same_name(name, wanted)]
    if not found:
        advice = suggest(wanted, set(table.names[:30]))
        raise DataError(f"{option}: {table.path} has no column '{wanted}'. {advice}")
    return found


def _unnamed_date(table: Table) -> int:
    """Without a known name, the first column counts as dates if it parses and is monotonic."""
    top = replace(table, cells=table.cells.head(12))
    for order in DATE_ORDERS:
        with contextlib.suppress(DataError):
            steps = np.diff(read_dates(top, 0, None, order).view(np.int64))
            if (steps >= 0).all() or (steps <= 0).all():
                return 0
    raise DataError(
        f"{table.path} has no column of dates among {_listed(table.names)}. "
        "Name it with the option columns={date:NAME}."
    )


def _series_by_name(
    table: Table,
    bars: dict[str, list[int]],
    extras: dict[str, list[int]],
    other_rows: list[list[str]],
    free: list[int],
) -> Series:
    closes = bars.get("close") or bars.get("adj_close") or []
    affixed: Series = defaultdict(dict)
    for column in free:
        if split := split_affix(table.names[column]):
            affixed[split[1]].setdefault(split[0], column)
    if not closes:
        return {name: own for name, own in affixed.items() if {"close", "adj_close"} & set(own)}
    if len(closes) == 1:
        own = {field: found[0] for field, found in bars.items()}
        volumes = [fields["volume"] for fields in affixed.values() if "volume" in fields]
        labelled = [
            row[closes[0]] for row in other_rows if {"Ticker", "Symbols"} & set(map(str.title, row))
        ]
        ticker = labelled[0] if labelled and labelled[0] else _file_ticker(table)
        return {ticker: ({"volume": volumes[0]} if volumes else {}) | own}
    for row in map(_spread, other_rows):
        tickers = [row[column] for column in closes]
        if all(tickers) and len(set(tickers)) == len(tickers):
            series: Series = {ticker: {} for ticker in tickers}
            for field, found in (bars | extras).items():
                for column in found:
                    series.get(row[column], {})[field] = column
            return series
    raise DataError(
        f"{table.path} has {len(closes)} columns of closing prices, and no row of tickers above "
        "them. Add one, or choose a column with the option columns."
    )


def _spread(row: list[str]) -> list[str]:
    """A merged cell is saved in its first column only."""
    spread = row[:1]
    for cell in row[1:]:
        spread.append(cell or spread[-1])
    return spread


def _closes_only(table: Table, free: list[int]) -> Series:
    series: Series = {}
    for column in free:
        name = table.names[column]
        if name in series:
            raise DataError(f"{table.path} has two columns named '{name}'. Remove one.")
        if name.lower() not in ("index", "unnamed: 0"):
            series[name] = {"close": column}
    if not series:
        raise DataError(f"{table.path} has no column of prices among {_listed(table.names)}.")
    return series


def _file_ticker(table: Table) -> str:
    path = table.path
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:12]) + (", ..." if names[12:] else "")
