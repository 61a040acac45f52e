"""From a user's file to training rows and test rows."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from pipeline.errors import suggest
from pipeline.system.validation import rule
from pipeline.tasks.dataprep.columns import ColumnReader, gaps, read_times
from pipeline.tasks.dataprep.problem import Problem, Task
from pipeline.tasks.dataprep.splits import MIN_GROUPS, Splitter
from pipeline.tasks.tables.reading import read_table, unique_names
from pipeline.tasks.tables.table import DataError, Limits, Table, within_memory

LIMITS = Limits(rows=100_000, columns=300, megabytes=200, cells=30_000_000)
MIN_ROWS = 30
_MIN_IDS, _REPEATED_SHARE = 10, 0.05
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(uu)?id($|[\W_])|^(patient|subject|participant|person|customer|client|user)"
    r"[\W_]?(id|no|nr|number)?$)|[a-z]I[dD]$"
)
_CATEGORY_NAME = re.compile(r"(?i)category|type|status|region|country")

Name = Annotated[str, rule(len, "a name")]
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


@dataclass(frozen=True)
class Source:
    """A file and how to read it. `conf/prepare.yaml` says what each option means."""

    path: Path
    target: Name
    task: Annotated[Task | None, _ANY_CASE] = None
    ignore: Annotated[Sequence[Name], _ONE_OR_MORE] = ()
    keep: Annotated[Sequence[Name], _ONE_OR_MORE] = ()
    group: Name | None = None
    time: Name | None = None
    header: bool | None = None
    decimal: Annotated[Literal["point", "comma"] | None, _ANY_CASE] = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, _ANY_CASE] = None
    encoding: Name | None = None


@dataclass(frozen=True)
class Dataset:
    source: Source
    features: pd.DataFrame  # indexed by the file's row numbers
    target: pd.Series
    task: Task
    splitter: Splitter
    train: np.ndarray
    test: np.ndarray
    notes: list[str]
    encoding: str | None  # of a text file

    def problem(self, folds: int, seed: int, most_rows: int | None = None) -> Problem:
        """The training rows, or a sample of them. A search sees no other rows."""
        rows = self.train
        if most_rows is not None and len(rows) > most_rows:
            sample = np.sort(np.random.default_rng(0).choice(rows, most_rows, replace=False))
            rows = sample if self.splitter.take(sample).count > 1 else rows
        features, target = self.features.iloc[rows], self.target.iloc[rows].to_numpy()
        parts = self.splitter.take(rows).usable_folds(folds, seed, target)
        if not parts:
            raise DataError(
                f"Every fold of {self.source.path} would learn from a single class, or from "
                f"under {MIN_GROUPS} rows. Check the group or time column."
            )
        name = self.source.path.name
        return Problem(name, features, target, self.task, parts, len(self.target))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load(source: Source, test_share: float = 0.0, seed: int = 0) -> Dataset:
    """The split comes first, so that training rows alone decide each column's type."""
    with within_memory(source.path):
        return _load(source, test_share, seed)


def _load(source: Source, test_share: float, seed: int) -> Dataset:
    table, notes = read_table(source.path, LIMITS, source.header, source.encoding), []
    names = unique_names(table)
    target = _find(table, names, "target", source.target)
    source = replace(source, keep=[names[_find(table, names, "keep", x)] for x in source.keep])
    if test_share and source.group is None and source.time is None:
        source = replace(source, group=_repeated_id(table, names, {names[target], *source.keep}))
        if source.group is not None:
            notes.append(
                f"The id {source.group!r} repeats, so its rows stay on one side of every split, "
                "and it is no feature. If they need not, add it to keep=[...]."
            )
    others = [("group", source.group), ("time", source.time)]
    others += [("ignore", name) for name in source.ignore]
    unused = {target} | {_find(table, names, key, name) for key, name in others if name is not None}
    if len(unused) == len(names):
        raise DataError(f"{source.path} has no column left from which to predict the target.")
    labelled = ~gaps(table.cells[target])
    if not labelled.all():
        marks = ", ".join(map(repr, table.cells[target][~labelled].astype("str").unique()))
        notes.append(f"{(~labelled).sum():,} rows are left out: their target is a gap ({marks}).")
    if (table.cells[target][labelled].astype("str") == "NA").any():
        notes.append("The target 'NA' is taken for a class. If it marks a gap, empty those cells.")
    if labelled.sum() < MIN_ROWS:
        raise DataError(
            f"{source.path} has too few rows: {labelled.sum()} with a value for "
            f"{source.target!r}, and at least {MIN_ROWS} are needed."
        )
    table = replace(table, cells=table.cells[labelled])
    splitter = _units(table, names, source)
    everything = np.arange(len(table.cells))
    train, test = (
        splitter.hold_out(test_share, seed) if test_share else (everything, everything[:0])
    )
    if splitter.take(train).count < 2:
        raise DataError(f"test_share={test_share} leaves too few training rows to make folds.")
    reader = ColumnReader(table, train, source.decimal, source.date_order, notes)
    features = pd.DataFrame({n: reader.feature(c) for c, n in enumerate(names) if c not in unused})
    values, task = reader.target(target, source.task)
    values = values.rename(names[target])
    return Dataset(source, features, values, task, splitter, train, test, notes, table.encoding)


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


def _repeated_id(table: Table, names: list[str], others: set[str]) -> str | None:
    """The one with the most values. With few, an id is a category."""
    counts = {}
    for column, name in enumerate(names):
        if _ID_NAME.search(name) and not _CATEGORY_NAME.search(name) and name not in others:
            ids = table.cells[column][~gaps(table.cells[column])]
            if ids.nunique() >= _MIN_IDS and ids.duplicated().mean() > _REPEATED_SHARE:
                counts[name] = ids.nunique()
    return max(counts, key=counts.__getitem__, default=None)


def _units(table: Table, names: list[str], source: Source) -> Splitter:
    if source.group is not None and source.time is not None:
        raise DataError("Split by group or by time, not by both.")
    if source.group is not None:
        cells = table.cells[_find(table, names, "group", source.group)]
        keys = cells.mask(gaps(cells)).factorize()[0]
        splitter = Splitter(
            "group", np.where(keys < 0, -1 - np.arange(len(keys)), keys)
        )  # gaps: alone
    elif source.time is not None:
        column = _find(table, names, "time", source.time)
        splitter = Splitter("time", read_times(table, column, source.decimal, source.date_order))
    else:
        return Splitter.of_rows(len(table.cells))
    if splitter.count < MIN_GROUPS:
        raise DataError(
            f"{splitter.kind}: the column has {splitter.count} different values, and a split needs "
            f"at least {MIN_GROUPS}."
        )
    return splitter
