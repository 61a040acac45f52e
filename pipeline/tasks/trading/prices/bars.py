"""One file's bars: read, completed, and adjusted by its adjusted closes."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pipeline.tasks.tables.dates import read_dates
from pipeline.tasks.tables.numbers import NOT_A_NUMBER, Numbers
from pipeline.tasks.tables.table import DataError
from pipeline.tasks.trading.options import ReadOptions
from pipeline.tasks.trading.prices.factors import adjusted_closes
from pipeline.tasks.trading.prices.guessing import columns_hint
from pipeline.tasks.trading.prices.layouts import PriceLayout
from pipeline.tasks.trading.prices.names import (
    BAR_FIELDS,
    EVENTS,
    PRICES,
    marks_midpoints,
)
from pipeline.tasks.trading.prices.notes import PriceWarnings
from pipeline.tasks.trading.prices.ranges import complete_ranges

_EVENT = r"(?i)dividend|split|distribution|capital gain"
_RATIO = r"(?i)^(\d+\.?\d*)[ -]*(?::|/|for)[ -]*([1-9]\d*\.?\d*)"  # 3:2, or 3-for-2

Arrays = dict[str, np.ndarray]


def read_bars(layout: PriceLayout, options: ReadOptions, notes: PriceWarnings) -> pd.DataFrame:
    """In the file's order, with each bar's row number. A bar without a close is left out."""
    table, numbers = layout.table, Numbers(layout.table, options.decimal)

    def warn(problem: str) -> None:
        notes.add(problem, str(table.path))

    dates = read_dates(table, layout.date, layout.time, options.date_order, options.time_zone, warn)
    tickers, rows, parts = _tickers(layout), table.cells.index.to_numpy(), []
    blank = np.full(len(dates), np.nan)
    events = [key for key in EVENTS if any(key in own for own in layout.series.values())]
    for index, columns in enumerate(layout.series.values()):  # in NumPy: there may be thousands
        fields = {
            key: c for key, c in columns.items() if key in options.features or key not in EVENTS
        }
        values = _read_fields(layout, numbers, fields, notes)
        codes = np.full(len(dates), index, np.int32) if tickers is None else tickers.codes
        part = {"date": dates, "ticker": codes, "row": rows}
        part |= {key: values.get(key, blank) for key in (*BAR_FIELDS, *options.features)}
        for key in events if options.checked else ():
            stated = _read_event(layout, numbers, key, columns[key]) if key in columns else blank
            part[f"stated {key}"] = stated
        if layout.volume_in_money:
            part["volume"] = part["volume"] / part["close"]
        if "adj_factor" in columns and "adj_factor" not in options.features:
            name = layout.file_names[columns["adj_factor"]]
            part["adj_close"] = adjusted_closes(part, values["adj_factor"], name, warn)
        parts.append(_with_closes(part, layout, notes))
    joined = {key: np.concatenate([part.pop(key) for part in parts]) for key in list(parts[0])}
    names = list(layout.series) if tickers is None else tickers.categories
    joined["ticker"] = pd.Categorical.from_codes(joined["ticker"], names)
    bars = pd.DataFrame(joined, copy=False)
    if bars.empty:
        raise DataError(f"{table.path} has no row with a closing price.")
    complete_ranges(bars, table.path, options.checked, notes)
    if any(re.search("(?i)stock.splits", name) for name in layout.file_names):
        bars["from yfinance"] = 1.0
    adjusted = bars.pop("adj_close")
    if adjusted.notna().any():
        bars["adjusted by"] = adjusted / bars["close"]
        adjusted, factor = adjusted.fillna(bars["close"]), bars["adjusted by"].fillna(1.0)
        for field in PRICES:  # a price that equals the close must still do so, to the last bit
            bars[field] = (bars[field] * factor).mask(bars[field] == bars["close"], adjusted)
    return bars


def join(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Tickers stay categories, in alphabetical order."""
    names = sorted({name for part in parts for name in part["ticker"].cat.categories})
    parts = [part.assign(ticker=part["ticker"].cat.set_categories(names)) for part in parts]
    return pd.concat(parts, ignore_index=True)


def _read_fields(
    layout: PriceLayout, numbers: Numbers, columns: Mapping[str, int], notes: PriceWarnings
) -> Arrays:
    table, values = layout.table, {}
    attempts = {field: numbers.attempt(column) for field, column in columns.items()}
    no_bar = np.zeros(len(table.cells), bool)
    for field, (_, unreadable) in attempts.items():
        if field in BAR_FIELDS and unreadable.any():
            no_bar[unreadable] |= _is_event(table.cells[columns[field]][unreadable])
    if no_bar.any():
        where = f"{table.path}, row {table.cells.index[no_bar.argmax()]}"
        notes.add("Rows that announce a dividend or split were left out", where, int(no_bar.sum()))
    for field, (found, unreadable) in attempts.items():
        column = columns[field]
        if not layout.named and field == "close" and unreadable.any() and np.isnan(found).all():
            notes.add(
                "Columns without numbers were ignored", f"{table.path}, {table.names[column]}"
            )
        elif (wrong := unreadable & ~no_bar).any():
            raise table.cell_error(table.cells.index[wrong.argmax()], column, NOT_A_NUMBER)
        found = np.where(no_bar, np.nan, found) if no_bar.any() else found
        values[field] = (
            _positive(layout, field, column, found, notes) if field in BAR_FIELDS else found
        )
    return values


def _read_event(layout: PriceLayout, numbers: Numbers, key: str, column: int) -> np.ndarray:
    values, unreadable = numbers.attempt(column)
    if key == "split" and unreadable.any():  # other text, such as train and test, is no split
        ratio = layout.table.cells[column].astype("str").str.extract(_RATIO).astype(float)
        return np.where(unreadable, ratio[0] / ratio[1], values)
    return values if np.isnan(values).all() else numbers.read(column)


def _is_event(cells: pd.Series) -> np.ndarray:
    return cells.astype("str").str.contains(_EVENT).to_numpy()


def _positive(
    layout: PriceLayout, field: str, column: int, values: np.ndarray, notes: PriceWarnings
) -> np.ndarray:
    table = layout.table
    if not (values <= 0).any():
        return values
    if field == "volume":  # Interactive Brokers' mark for none, and CRSP's
        values = np.where((values == -1) | (values == -99), np.nan, values)
    elif layout.named and marks_midpoints(layout.file_names):
        values = np.abs(values)
    zero = (values == 0) & (field != "volume")
    alone = not layout.named and len(layout.series) == 1
    if (wrong := (values < 0) | (zero & alone)).any():
        problem = "is below zero, which no price or volume can be."
        if not layout.named:
            problem = f"is not a price, so this may be no price file. {columns_hint(table, None)}"
        raise table.cell_error(table.cells.index[wrong.argmax()], column, problem)
    if zero.any():
        where = f"{table.path}, row {table.cells.index[zero.argmax()]}"
        notes.add("Prices of zero were read as missing", where, int(zero.sum()))
        return np.where(zero, np.nan, values)
    return values


def _tickers(layout: PriceLayout) -> pd.Categorical | None:
    table = layout.table
    if layout.ticker is None:
        return None
    cells = table.cells[layout.ticker].astype("str").fillna("")
    if (blank := cells == "").any():
        raise table.cell_error(blank.idxmax(), layout.ticker, "is no ticker. Every row needs one.")
    return pd.Categorical(cells.str.removeprefix("'"))  # a spreadsheet's mark for text


def _with_closes(bars: Arrays, layout: PriceLayout, notes: PriceWarnings) -> Arrays:
    """Drops bars without a close. Mixing adjusted and raw closes would create false jumps."""
    codes, adjusted = bars["ticker"], bars["adj_close"]
    known = {
        field: np.bincount(codes, ~np.isnan(bars[field])).astype(bool)[codes]
        for field in ("close", "adj_close")
    }
    bars["close"] = np.where(known["close"], bars["close"], adjusted)
    closed = ~np.isnan(bars["close"])
    unadjustable = closed & known["adj_close"] & np.isnan(adjusted)
    if unadjustable.any():
        where = f"{layout.table.path}, row {bars['row'][unadjustable.argmax()]}"
        notes.add("Bars with no adjusted close were left out", where, int(unadjustable.sum()))
    kept = closed & ~unadjustable
    return bars if kept.all() else {key: values[kept] for key, values in bars.items()}
