"""A few hundred rows of a file, to tell from their values what a column holds."""

import contextlib
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.tasks.tables.dates import read_dates
from pipeline.tasks.tables.days import DATE_ORDERS
from pipeline.tasks.tables.numbers import Numbers
from pipeline.tasks.tables.table import DataError, Table

_ROWS, _TICKERS = 600, 5


class Sample:
    """The first and last rows of a few tickers, each ticker's oldest first."""

    def __init__(
        self,
        table: Table,
        decimal: str | None,
        date: int | None = None,
        time: int | None = None,
        ticker: int | None = None,
    ) -> None:
        cells, rows = table.cells, np.arange(len(table.cells))
        if ticker is not None:
            chosen = cells[ticker].iloc[np.linspace(0, rows[-1], _TICKERS).astype(int)]
            rows = rows[cells[ticker].isin(chosen).to_numpy()]
        if len(rows) > _ROWS:
            rows = np.append(rows[: _ROWS // 2], rows[-_ROWS // 2 :])
        self.table = replace(table, cells=cells.iloc[rows])
        self._numbers, self._values = Numbers(self.table, decimal), dict[int, np.ndarray]()
        dates = None if date is None else dates_in(self.table, date, time)
        groups = rows * 0 if ticker is None else self.table.cells[ticker].factorize()[0]
        self.dated = dates is not None
        self._order = np.lexsort((rows if dates is None else dates, groups))
        self._follows = np.diff(groups[self._order]) == 0

    def __getitem__(self, column: int) -> np.ndarray:
        """NaN where a cell is no number."""
        if column not in self._values:
            values = np.full(len(self._order), np.nan)
            with contextlib.suppress(DataError):  # reading the column in earnest will report it
                values = self._numbers.attempt(column)[0][self._order]
            self._values[column] = np.where(np.isfinite(values), values, np.nan)
        return self._values[column]

    def logs(self, column: int) -> np.ndarray:
        """Of the absolute values. NaN at zero, which vendors write for a missing price."""
        values = np.abs(self[column])
        return np.log(np.where(values > 0, values, np.nan))

    def steps(self, later: int, earlier: int | None = None) -> np.ndarray:
        """Log changes from one column of a bar to another, or the same, of the next bar."""
        before = self.logs(later if earlier is None else earlier)
        steps = (self.logs(later)[1:] - before[:-1])[self._follows]
        return steps[~np.isnan(steps)]

    def distance(self, first: int, second: int) -> float:
        """How far apart two columns typically are within a bar, as a log ratio."""
        return typical(self.logs(first) - self.logs(second))

    def share_above(self, first: int, second: int) -> float:
        """The share of rows in which `first` is at least `second`. NaN if none has both."""
        gaps = self.logs(first) - self.logs(second)
        gaps = gaps[~np.isnan(gaps)]
        return float(np.mean(gaps > -1e-6)) if len(gaps) else np.nan

    def has_numbers(self, column: int) -> bool:
        return not np.isnan(self[column]).all()

    def is_epoch(self, column: int) -> bool:
        values = self[column]
        rising = (np.diff(values)[self._follows] > 0).all()
        return bool(rising and (values > 1e9).all() and not (values % 1).any())

    def is_quantity(self, column: int) -> bool:
        """A volume jumps from bar to bar and comes back. A price moves less, and stays."""
        steps, values = self.steps(column), pd.Series(self[column]).dropna()
        if len(steps) < 3 or np.median(np.abs(steps)) < 0.1:
            return False
        rebound = -(steps[1:] @ steps[:-1]) / (steps @ steps)
        counted = values.median() >= 100 and not (values % 1).any()
        return bool(rebound > 0.2 and (counted or len(steps) >= 50))


def typical(values: np.ndarray) -> float:
    """The mean size without the largest tenth, which has the splits and the faulty rows."""
    sizes = np.sort(np.abs(values[~np.isnan(values)]))
    return float(sizes[: len(sizes) - len(sizes) // 10].mean()) if len(sizes) else np.nan


def dates_in(table: Table, column: int, time: int | None = None) -> np.ndarray | None:
    """In whichever order of day and month fits first, or None if these are no dates."""
    for order in DATE_ORDERS:
        with contextlib.suppress(DataError):
            return read_dates(table, column, time, order).view(np.int64)
    return None
