"""A file's cells, each with the row number that the user's editor shows."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.errors import ConfigError, PacelineError
from pipeline.system.machine import require_memory

_CELL_BYTES = 8  # a number, or the offset of a text
_REMEDY = "Use a part of it."


class DataError(ConfigError):
    """A data file cannot be read, or could mean two things."""


@dataclass(frozen=True)
class Limits:
    rows: int
    columns: int
    megabytes: int  # unpacked and decoded
    cells: int = 200_000_000

    def check(
        self, path: Path, rows: int = 0, columns: int = 0, size_bytes: int = 0, cells: int = 0
    ) -> None:
        """There are at least `rows` × `columns` cells, as the short rows get padded."""
        for found, limit, unit in (
            (size_bytes / 1e6, self.megabytes, "MB"),
            (rows, self.rows, "rows"),
            (columns, self.columns, "columns"),
            (max(cells, rows * columns), self.cells, "cells"),
        ):
            if found > limit:
                raise DataError(f"{path} is over the limit of {limit:,} {unit}. {_REMEDY}")

    def admit(self, path: Path, size_bytes: int, cells: int = 0) -> None:
        """Call before allocating: that much must also fit in the memory that is free."""
        self.check(path, size_bytes=size_bytes, cells=cells)
        require_memory(size_bytes + _CELL_BYTES * cells, f"Reading {path}", _REMEDY)


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[list[str]]  # the rows that name the columns; none if the file has no header
    cells: pd.DataFrame  # columns from 0, indexed by row number; trimmed text, or Parquet's types
    default_decimal: str | None  # what the format implies where the cells leave it open
    encoding: str | None = None  # of a text file

    @functools.cached_property
    def names(self) -> list[str]:
        """The header row that best tells the columns apart: not their groups, nor their units."""
        if not self.header:
            return [str(column) for column in self.cells]
        return max(self.header, key=lambda row: len(set(row) - {""}))

    def cell_error(self, row: int, column: int, problem: str) -> DataError:
        """`problem` completes a sentence that begins with the cell's value."""
        value, name = str(self.cells.at[row, column]), self.names[column] or column + 1
        shown = value if len(value) <= 40 else f"{value[:40]}..."
        return DataError(f"{self.path}, row {row}, column {name!r}: {shown!r} {problem}")


def is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


@contextlib.contextmanager
def within_memory(path: Path) -> Iterator[None]:
    """`Limits.admit` knows only the least that a table needs."""
    try:
        yield
    except MemoryError:
        raise DataError(f"Reading {path} needs more memory than is free. {_REMEDY}") from None


@contextlib.contextmanager
def opening(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (PacelineError, MemoryError):
        raise
    except Exception:  # Arrow and openpyxl raise whatever their parsers happen to meet
        raise DataError(f"{path} is damaged, or is no {kind}. Save it again, or as CSV.") from None
