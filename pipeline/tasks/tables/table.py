"""A file's cells, each with the row number that the user's editor shows."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline.errors import ConfigError


class DataError(ConfigError):
    """A data file cannot be read, or could mean two things."""


@dataclass(frozen=True)
class Limits:
    rows: int
    columns: int
    megabytes: int  # after unpacking

    def check(self, path: Path, rows: int = 0, columns: int = 0, size_bytes: int = 0) -> None:
        for found, limit, unit in (
            (size_bytes / 1e6, self.megabytes, "MB"),
            (rows, self.rows, "rows"),
            (columns, self.columns, "columns"),
        ):
            if found > limit:
                raise DataError(f"{path} is over the limit of {limit:,} {unit}. Use a part of it.")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[list[str]]  # the rows that name the columns; none if the file has no header
    cells: pd.DataFrame  # columns from 0, indexed by row number; trimmed text, or Parquet's types
    default_decimal: str | None  # what the format implies where the cells leave it open

    @property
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
