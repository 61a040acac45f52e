"""A table's cells as features, a target or times. Training rows alone decide how."""

import re

import numpy as np
import pandas as pd

from pipeline.tasks.dataprep.date_columns import iso_dates
from pipeline.tasks.dataprep.problem import Task
from pipeline.tasks.tables.dates import read_moments
from pipeline.tasks.tables.numbers import Numbers, is_missing
from pipeline.tasks.tables.table import DataError, Table, is_text

MAX_NUMBERED_CLASSES, MAX_CLASSES = 20, 100
_LARGEST = 1e150  # the square of a larger number overflows
_NUMBER_SHARE = 0.95  # with this share of varied numbers, a column's words are missing values
_COMMON_SHARE, _SAMPLE = 0.1, 2000
_ANSWER = r"(?i)y|n|yes|no|t|f|true|false|m|male|female"
_POSTAL = re.compile(
    r"(?i)(\b|_)(zip|zip.?code|postal|post.?code|postalcode|plz|fips|cep)(\b|_|\d)"
)
_YEAR, _MONTH = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
# They would read as numbers, but not in the order of time.
_UNORDERED_TIMES = rf"{_MONTH}[.,]{_YEAR}", rf"{_YEAR}[.,]{_MONTH}", rf"[0-3]?\d[0-3]\d{_YEAR}"


class ColumnReader:
    def __init__(
        self,
        table: Table,
        train: np.ndarray,
        decimal: str | None,
        date_order: str | None,
        notes: list[str],
    ) -> None:
        self._table, self._train, self._notes = table, train, notes
        self._numbers, self._date_order = Numbers(table, decimal, train), date_order

    def feature(self, column: int) -> pd.Series:
        """Floats or text, with NaN for gaps."""
        cells, train = self._table.cells[column], self._train
        if (
            dates := iso_dates(self._table, column, train, self._date_order, self._notes)
        ) is not None:
            return dates
        if self._is_code(column):
            return cells.astype("str").str.removesuffix(".0").mask(gaps(cells, train))
        values, unreadable = self._numbers.attempt(column)
        words = unreadable & ~cells.astype("str").str.fullmatch("(?i)[-+]?inf").to_numpy()
        if words[train].any():
            numbers = values[train][np.isfinite(values[train])]
            share = len(numbers) / (len(numbers) + words[train].sum())
            if share < _NUMBER_SHARE or len(np.unique(numbers)) <= MAX_NUMBERED_CLASSES:
                return cells.astype("str").mask(gaps(cells, train))
        if (odd := unreadable | (np.abs(values) > _LARGEST)).any():
            problem = f"is no usable number, so it counts as a gap ({odd.sum():,} such in all)."
            self._notes.append(
                str(self._table.cell_error(cells.index[odd.argmax()], column, problem))
            )
        return pd.Series(np.where(odd, np.nan, values), cells.index)

    def target(self, column: int, task: Task | None) -> tuple[pd.Series, Task]:
        cells, train = self._table.cells[column], self._train
        values = self._numbers.attempt(column)[0]
        usable = np.abs(values) < _LARGEST
        distinct = np.unique(values[train][usable[train]])
        few = len(distinct) <= MAX_NUMBERED_CLASSES and not (distinct % 1).any()
        task = task or (
            "regression" if usable[train].mean() > 0.9 and not few else "classification"
        )
        if task == "regression":
            self._require(
                column, usable, "is not a number. Correct it, or set task=classification."
            )
            target = pd.Series(values, cells.index)
        elif (whole := (np.abs(values) < 2**53) & (np.rint(values) == values))[train].all():
            self._require(column, whole, "is not a whole number, as the other classes are.")
            target = pd.Series(values.astype(np.int64), cells.index)
        else:
            target = cells.astype("str")
        self._check_variety(column, target.iloc[train], task)
        return target, task

    def _is_code(self, column: int) -> bool:
        """Postal codes and the like, by their name or their leading zeros."""
        cells = self._table.cells[column].iloc[self._train[:_SAMPLE]]
        texts = cells[~gaps(cells)].astype("str")
        if texts.empty or not texts.str.fullmatch(r"\d{3,10}(\.0)?").all():
            return False
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", self._table.names[column])
        return bool(_POSTAL.search(words) or texts.str.startswith("0").any())

    def _require(self, column: int, valid: np.ndarray, problem: str) -> None:
        if not valid.all():
            raise self._table.cell_error(self._table.cells.index[valid.argmin()], column, problem)

    def _check_variety(self, column: int, target: pd.Series, task: Task) -> None:
        where = f"The target {self._table.names[column]!r} of {self._table.path}"
        if (count := target.nunique()) == 1:
            what, only = "class" if task == "classification" else "value", str(target.iloc[0])
            raise DataError(f"{where} has a single {what}, {only!r}, in the training rows.")
        if task == "classification" and count > min(MAX_CLASSES, len(target) / 2):
            raise DataError(
                f"{where} has {count:,} classes in {len(target):,} training rows. The limit is "
                f"{MAX_CLASSES}, with two rows for each. Is it the right column?"
            )


def gaps(cells: pd.Series, deciding: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Which cells are missing. The `deciding` rows may show that a dash or NA is a label."""
    if not is_text(cells):
        return cells.isna().to_numpy()
    missing, rows = is_missing(cells), cells.iloc[deciding]
    if (rows == "+").any():
        missing = missing & (cells != "-").to_numpy()
    return missing & (cells != "NA").to_numpy() if _na_is_a_label(rows) else missing


def _na_is_a_label(cells: pd.Series) -> bool:
    """It is beside codes such as EU, or if it is common among words. R writes it for a gap."""
    if not (share := (cells == "NA").mean()):
        return False
    others = pd.Series(cells[~is_missing(cells)].unique())
    if (
        others.empty
        or others.str.contains(r"\d").mean() > 0.5
        or others.str.fullmatch(_ANSWER).all()
    ):
        return False
    return bool(share > _COMMON_SHARE or others.str.fullmatch("[A-Z]{2,5}").all())


def read_times(table: Table, column: int, decimal: str | None, order: str | None) -> np.ndarray:
    """Dates, or plain numbers such as years."""
    cells = table.cells[column]
    numbers, unreadable = Numbers(table, decimal).attempt(column)
    texts = cells.astype("str")
    if order or unreadable.any() or texts.str.count(r"\.").max() > 1:
        return read_moments(table, column, order)
    if np.isnan(numbers).any():
        raise table.cell_error(cells.index[np.isnan(numbers).argmax()], column, "is not a time.")
    if any(texts.str.fullmatch(form).all() for form in _UNORDERED_TIMES):
        problem = "looks like a date that does not sort as a number. Write dates as 2024-01-31."
        raise table.cell_error(cells.index[0], column, problem)
    return numbers
