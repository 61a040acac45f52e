"""From a user's file to training rows and test rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.errors import suggest
from pipeline.tasks.dataprep.problem import Problem, Task
from pipeline.tasks.dataprep.splits import Units
from pipeline.tasks.tables.dates import read_moments
from pipeline.tasks.tables.numbers import Numbers, is_missing
from pipeline.tasks.tables.reading import read_table, unique_names
from pipeline.tasks.tables.table import DataError, Limits, Table, is_text

LIMITS = Limits(rows=100_000, columns=300, megabytes=200)
FEWEST_ROWS, FEWEST_UNITS = 30, 5
MOST_NUMBERED_CLASSES, MOST_CLASSES = 20, 100


@dataclass(frozen=True)
class Source:
    """A file and how to read it. `conf/prepare.yaml` says what each option means."""

    path: Path
    target: str
    task: Task | None = None
    ignore: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None


@dataclass(frozen=True)
class Dataset:
    source: Source
    features: pd.DataFrame  # indexed by the file's row numbers
    target: pd.Series
    task: Task
    units: Units
    train: np.ndarray
    test: np.ndarray
    notes: list[str]

    def problem(self, folds: int, seed: int, most_rows: int | None = None) -> Problem:
        """The training rows, or a sample of them. This is all that a search gets."""
        rows = self.train
        if most_rows is not None and len(rows) > most_rows:
            sample = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
            rows = sample if self.units.take(sample).count > 1 else rows
        features, target = self.features.iloc[rows], self.target.iloc[rows].to_numpy()
        parts = self.units.take(rows).folds(folds, seed)
        return Problem(self.source.path.name, features, target, self.task, parts)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load(source: Source, test_share: float = 0.0, seed: int = 0) -> Dataset:
    """The split comes first, so that training rows alone decide each column's type."""
    table, notes = read_table(source.path, LIMITS, source.header), []
    names = unique_names(table)
    target = _find(table, names, "target", source.target)
    others = [("group", source.group), ("time", source.time)]
    others += [("ignore", name) for name in source.ignore]
    unused = {target} | {_find(table, names, key, name) for key, name in others if name is not None}
    if len(unused) == len(names):
        raise DataError(f"{source.path} has no column left from which to predict the target.")
    labelled = ~_gaps(table.cells[target])
    if not labelled.all():
        notes.append(f"{(~labelled).sum():,} rows have no {source.target!r}, and are left out.")
    if labelled.sum() < FEWEST_ROWS:
        raise DataError(
            f"{source.path} has too few rows: {labelled.sum()} with a value for "
            f"{source.target!r}, and at least {FEWEST_ROWS} are needed."
        )
    table = Table(table.path, table.header, table.cells[labelled], table.default_decimal)
    numbers = Numbers(table, source.decimal)
    units = _units(table, names, numbers, source)
    everything = np.arange(len(table.cells))
    train, test = units.hold_out(test_share, seed) if test_share else (everything, everything[:0])
    if units.take(train).count < 2:
        raise DataError(f"test_share={test_share} leaves too few training rows to make folds.")
    columns = {
        name: _feature(table, numbers, column, train, notes)
        for column, name in enumerate(names)
        if column not in unused
    }
    values, task = _target(table, numbers, target, train, source)
    features = pd.DataFrame(columns)
    return Dataset(source, features, values.rename(names[target]), task, units, train, test, notes)


def _find(table: Table, names: list[str], key: str, name: str) -> int:
    alike = [i for i, other in enumerate(names) if other.casefold() == name.strip().casefold()]
    if name in names or len(alike) == 1:
        return names.index(name) if name in names else alike[0]
    advice = suggest(name, names)
    if not table.header:
        advice = (
            f"It seems to have no header, so its columns are 0 to {len(names) - 1}. If the first "
            "row names them, set header=true."
        )
    raise DataError(f"{key}: {table.path} has no column {name!r}. {advice}")


def _gaps(cells: pd.Series) -> np.ndarray:
    """In a column of a few symbols, such as + and -, a dash is a class."""
    if not is_text(cells):
        return cells.isna().to_numpy()
    gaps = is_missing(cells)
    return gaps & (cells != "-").to_numpy() if (cells == "+").any() else gaps


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").mask(_gaps(cells))


def _feature(
    table: Table, numbers: Numbers, column: int, train: np.ndarray, notes: list[str]
) -> pd.Series:
    cells = table.cells[column]
    values, unreadable = numbers.attempt(column)
    unreadable = unreadable & ~np.isinf(values)
    if unreadable[train].any():
        return _text(cells)
    if (odd := unreadable | np.isinf(values)).any():
        problem = "is not a finite number. Such cells count as gaps."
        notes.append(str(table.fault(cells.index[odd.argmax()], column, problem)))
    return pd.Series(np.where(odd, np.nan, values), cells.index)


def _target(
    table: Table, numbers: Numbers, column: int, train: np.ndarray, source: Source
) -> tuple[pd.Series, Task]:
    cells, where = table.cells[column], f"The target {source.target!r} of {source.path}"
    values = numbers.attempt(column)[0]
    readable = np.isfinite(values[train])
    distinct = np.unique(values[train][readable])
    few = len(distinct) <= MOST_NUMBERED_CLASSES and not (distinct % 1).any()
    task = source.task or ("regression" if readable.mean() > 0.9 and not few else "classification")
    if task == "regression":
        if not np.isfinite(values).all():
            row = cells.index[np.isfinite(values).argmin()]
            problem = "is not a number. Correct it, or set task=classification."
            raise table.fault(row, column, problem)
        target = pd.Series(values, cells.index)
    elif np.isfinite(values).all() and not (values % 1).any() and np.abs(values).max() < 2**53:
        target = pd.Series(values.astype(np.int64), cells.index)
    else:
        target = cells.astype("str")
    classes = target.iloc[train].nunique()
    if classes == 1:
        what = "class" if task == "classification" else "value"
        only = str(target.iloc[train[0]])
        raise DataError(f"{where} has a single {what}, {only!r}, in the training rows.")
    if task == "classification" and classes > min(MOST_CLASSES, len(train) / 2):
        raise DataError(
            f"{where} has {classes:,} classes in {len(train):,} training rows. The limit is "
            f"{MOST_CLASSES}, with two rows for each. Is it the right column?"
        )
    return target, task


def _units(table: Table, names: list[str], numbers: Numbers, source: Source) -> Units:
    if source.group is not None and source.time is not None:
        raise DataError("Split by group or by time, not by both.")
    if source.group is not None:
        cells = table.cells[_find(table, names, "group", source.group)]
        keys = _text(cells).factorize()[0]
        units = Units("group", np.where(keys < 0, -1 - np.arange(len(keys)), keys))  # gaps: alone
    elif source.time is not None:
        column = _find(table, names, "time", source.time)
        times, unreadable = numbers.attempt(column)
        dotted = is_text(table.cells[column]) and table.cells[column].str.count(r"\.").max() > 1
        if unreadable.any() or dotted:
            times = read_moments(table, column, source.date_order)
        elif np.isnan(times).any():
            raise table.fault(table.cells.index[np.isnan(times).argmax()], column, "is not a time.")
        units = Units("time", times)
    else:
        return Units.of_rows(len(table.cells))
    if units.count < FEWEST_UNITS:
        raise DataError(
            f"{units.kind}: the column has {units.count} different values, and a split needs "
            f"at least {FEWEST_UNITS}."
        )
    return units
