"""Parquet files and Excel workbooks."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.errors import PacelineError
from pipeline.system.messages import logger
from pipeline.system.text import decode, guess_encoding
from pipeline.tasks.tables.delimited import grid_of
from pipeline.tasks.tables.table import DataError, Limits, Table

_XML_BYTES_PER_BYTE = 10  # a sheet's markup is about this much larger than its CSV


def read_parquet(path: Path, limits: Limits, encoding: str | None) -> Table:
    import pyarrow.parquet

    with _opening(path, "Parquet file"), pyarrow.parquet.ParquetFile(path) as file:
        facts = file.metadata
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        limits.check(path, facts.num_rows, facts.num_columns, size)
        frame = file.read().to_pandas(date_as_object=False)
    unnamed_counter = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=unnamed_counter, allow_duplicates=True)
    levels = range(frame.columns.nlevels)
    header = [[str(name).strip() for name in frame.columns.get_level_values(i)] for i in levels]
    columns = (_plain(column, path, encoding) for _, column in frame.items())
    cells = pd.DataFrame(dict(enumerate(columns)))
    return Table(path, header, cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), ".")


def read_workbook(path: Path, limits: Limits) -> pd.DataFrame:
    """The largest visible sheet, as text. A formula gives its saved value."""
    import openpyxl

    with _opening(path, "xlsx workbook"), warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
        size = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        limits.check(path, size_bytes=size // _XML_BYTES_PER_BYTE)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        title, largest = "", pd.DataFrame()
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            grid = grid_of(path, enumerate(map(_texts, sheet.values), start=1), limits)
            if grid.size > largest.size:
                title, largest = sheet.title, grid
    if title and len(sheets) > 1:
        logger.warning(
            f"{path} has {len(sheets)} sheets. Only '{title}' was read: it is the largest."
        )
    return largest


def _texts(values: tuple[Any, ...]) -> list[str]:
    row = ["" if value is None else str(value) for value in values]
    while row and not row[-1]:
        row.pop()
    return row


def _plain(column: pd.Series, path: Path, encoding: str | None) -> pd.Series:
    if column.dtype.kind in "iufM":
        return column
    if pd.api.types.infer_dtype(column) == "bytes":
        source = f"{path}, column {column.name!r}"
        if encoding is None:  # it may hold hashes, which must not make the file unreadable
            guess = guess_encoding(b"\n".join(column.dropna()), source)
            column = column.str.decode(guess or "utf-8", "replace")
        else:
            column = column.map(lambda cell: decode(cell, encoding, source), na_action="ignore")
    return column.astype("str").fillna("").str.strip()


@contextlib.contextmanager
def _opening(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (PacelineError, MemoryError):
        raise
    except Exception:  # both libraries raise whatever their parsers happen to meet
        raise DataError(f"{path} is damaged, or is no {kind}. Save it again, or as CSV.") from None
