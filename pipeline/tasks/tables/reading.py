"""Reading CSV, gzipped CSV, Parquet and xlsx files."""

import gzip
import zlib
from collections import Counter
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.system.text import decode, guess_encoding
from pipeline.tasks.tables.delimited import split_text
from pipeline.tasks.tables.header import split_header
from pipeline.tasks.tables.parquet import read_parquet
from pipeline.tasks.tables.table import DataError, Limits, Table, within_memory
from pipeline.tasks.tables.workbook import read_workbook

SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".xlsx", ".xls")


def read_table(
    path: Path, limits: Limits, header: bool | None = None, encoding: str | None = None
) -> Table:
    """The first bytes decide the format. `header=None` finds out whether there is one."""
    try:
        with within_memory(path):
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
        encoding = None
    else:
        data, encoding = _read_utf8(path, limits, encoding)
        grid, separator, widths = split_text(path, data, limits)
        del data
        decimal = "." if separator == "," else ""
    if grid.empty:
        raise DataError(f"{path} is empty.")
    names, cells = split_header(grid.set_axis(range(grid.shape[1]), axis=1), header)
    used = [i for i in cells if any(row[i] for row in names) or (cells[i] != "").any()]
    if names and len(cells) and cells.index[0] <= len(widths):
        named, found = max(widths[: cells.index[0] - 1]), grid.columns[used[-1]] + 1
        if found > named:  # reading on would put numbers under the wrong names
            raise DataError(
                f"{path}, row {(cells[used[-1]] != '').idxmax()}: it has {found} cells, but "
                f"the header has {named}. Name every column, and put quotes around any cell that "
                "contains the separator."
            )
    names = [[row[i] for i in used] for row in names]
    cells = cells[used].set_axis(range(len(used)), axis=1)
    return Table(path, names, cells, decimal or None, encoding)


def _read_utf8(path: Path, limits: Limits, encoding: str | None) -> tuple[bytes, str]:
    """A text file, which may be gzipped, as UTF-8 with Unix line ends; and its encoding."""
    with path.open("rb") as raw:
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        file = gzip.GzipFile(fileobj=raw) if packed else raw
        # Seeking unpacks and keeps nothing. The size in gzip's trailer may be a lie.
        size = file.seek(limits.megabytes * 10**6 + 1) if packed else path.stat().st_size
        limits.admit(path, size)
        file.seek(0)
        data = file.read()
    encoding = guess_encoding(data) if encoding is None else encoding
    try:
        data = decode(data, encoding, path).encode()
    except ConfigError as error:
        raise DataError(str(error)) from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), encoding
