"""Reading CSV, gzipped CSV, Parquet and xlsx files."""

import gzip
import zlib
from collections import Counter
from pathlib import Path

import pandas as pd

from pipeline.errors import ConfigError
from pipeline.system.text import decode
from pipeline.tasks.tables.binary import read_parquet, read_workbook
from pipeline.tasks.tables.delimited import split_text
from pipeline.tasks.tables.header import split_header
from pipeline.tasks.tables.table import DataError, Limits, Table

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xls")


def read_table(
    path: Path, limits: Limits, header: bool | None = None, encoding: str | None = None
) -> Table:
    """The first bytes decide the format. `header=None` finds out whether there is one."""
    try:
        table = _read(path, limits, header, encoding)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError(f"{path} is a damaged or incomplete gzip file.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
    if table.cells.empty:
        raise DataError(f"{path} has no rows of data.")
    return table


def unique_names(table: Table) -> list[str]:
    """A column with no name gets its number, and a repeated name gets .1, .2 and so on."""
    names, seen = dict[str, None](), Counter[str]()
    for column, name in enumerate(table.names):
        unique = name = name or str(column)
        while unique in names:
            seen[name] += 1
            unique = f"{name}.{seen[name]}"
        names[unique] = None
    return list(names)


def _read(path: Path, limits: Limits, header: bool | None, encoding: str | None) -> Table:
    limits.check(path, size_bytes=path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"PAR1"):
        return read_parquet(path, limits, encoding)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(f"{path} is an old or locked Excel workbook. Save it as xlsx or CSV.")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml", b'{"', b"[{", b"{\n")):
        raise DataError(f"{path} is a web page, XML or JSON, not a table. Did a download fail?")
    if start.startswith(b"PK\x03\x04"):
        grid, decimal, widths = read_workbook(path, limits), ".", list[int]()
    else:
        grid, separator, widths = split_text(path, _read_utf8(path, limits, encoding), limits)
        decimal = "." if separator == "," else ""
    grid = _trimmed(grid)
    if grid.empty:
        raise DataError(f"{path} is empty.")
    names, cells = split_header(grid, header)
    used = [i for i in cells if any(row[i] for row in names) or (cells[i] != "").any()]
    if names and len(cells) and cells.index[0] <= len(widths):
        named = max(widths[: cells.index[0] - 1])
        if used[-1] >= named:  # reading on would put numbers under the wrong names
            raise DataError(
                f"{path}, row {(cells[used[-1]] != '').idxmax()}: it has {used[-1] + 1} cells, but "
                f"the header has {named}. Name every column, and put quotes around any cell that "
                "contains the separator."
            )
    names = [[row[i] for i in used] for row in names]
    return Table(path, names, cells[used].set_axis(range(len(used)), axis=1), decimal or None)


def _read_utf8(path: Path, limits: Limits, encoding: str | None) -> bytes:
    """A text file, which may be gzipped, as UTF-8 with Unix line ends."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with gzip.open(path) as file:
            data = file.read(limits.megabytes * 10**6 + 1)
        limits.check(path, size_bytes=len(data))
    try:
        data = decode(data, encoding, path).encode()
    except ConfigError as error:
        raise DataError(str(error)) from None
    if b"\0" in data:
        raise DataError(f"{path} is not a text file. Save it as CSV, Parquet or xlsx.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _trimmed(grid: pd.DataFrame) -> pd.DataFrame:
    """Without the spaces around cells, and without empty rows."""
    filled = pd.Series(False, grid.index)
    for column in grid:
        grid[column] = grid[column].str.strip()
        filled |= grid[column] != ""
    return grid if filled.all() else grid[filled]
