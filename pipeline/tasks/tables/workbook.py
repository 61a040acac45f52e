"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.system.messages import logger
from pipeline.tasks.tables.grid import Grid
from pipeline.tasks.tables.table import DataError, Limits, opening

_XML_BYTES_PER_BYTE = 10  # a sheet's markup is about this much larger than its CSV
_TAG_BYTES = 64  # more than an element's markup takes on average, so what is left is text
_FREE_TAGS, _TAGS_PER_PACKED_BYTE = 1_000_000, 20
_BLOCK_CELLS = 1_000_000


def read_workbook(path: Path, limits: Limits) -> pd.DataFrame:
    """The largest visible sheet, as text. A formula gives its saved value."""
    import openpyxl

    with opening(path, "xlsx workbook"), warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
        _check_archive(path, zipfile.ZipFile(file), limits)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        title, largest = "", pd.DataFrame()
        for sheet in sheets:
            grid = _read_sheet(path, sheet, limits)
            if grid.size > largest.size:
                title, largest = sheet.title, grid
    if title and len(sheets) > 1:
        logger.warning(
            f"{path} has {len(sheets)} sheets. Only '{title}' was read: it is the largest."
        )
    return largest


def _check_archive(path: Path, archive: zipfile.ZipFile, limits: Limits) -> None:
    """Counting tags is far faster than parsing them, and keeps nothing in memory."""
    entries = archive.infolist()
    limits.check(path, size_bytes=sum(entry.file_size for entry in entries) // _XML_BYTES_PER_BYTE)
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile  # xlsx allows no other, and zipfile unpacks those unbounded
        if not entry.filename.endswith((".xml", ".rels")):
            continue
        most_tags, tags, cells = _FREE_TAGS + _TAGS_PER_PACKED_BYTE * entry.compress_size, 0, 0
        with archive.open(entry) as part:
            while chunk := part.read(1 << 20):
                tags += chunk.count(b"<") - chunk.count(b"</")
                cells += chunk.count(b"</c>") + chunk.count(b"</si>")
                text = part.tell() - _TAG_BYTES * tags
                limits.check(path, size_bytes=text, cells=cells - limits.columns)  # less a header
                if tags > most_tags:
                    raise DataError(
                        f"{path} is over the limit of {most_tags:,} XML elements for the packed "
                        f"size of {entry.filename!r}. Save it again, or as CSV."
                    )


def _read_sheet(path: Path, sheet: Any, limits: Limits) -> pd.DataFrame:
    grid, rows, places, size = Grid(path, limits), dict[int, dict[int, str]](), set[int](), 0

    def flush() -> None:
        grid.add(list(rows), ((p, [row.get(p, "") for row in rows.values()]) for p in places))
        rows.clear()

    for number, row in _rows(sheet):
        rows[number] = row
        places.update(row)
        size += sum(map(len, row.values()))  # cells share their strings until they are flushed
        limits.check(path, len(rows) - 1, len(places), size)
        if len(rows) * len(places) >= _BLOCK_CELLS:
            flush()
    flush()
    return grid.frame()


def _rows(sheet: Any) -> Iterator[tuple[int, dict[int, str]]]:
    """Only the filled cells. openpyxl's public iterators make up every empty one before them."""
    from openpyxl.worksheet._reader import WorkSheetParser

    book, last = sheet.parent, 0
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            row = {c["column"] - 1: str(c["value"]) for c in cells if c["value"] not in (None, "")}
            if row:
                if number <= last:
                    raise ValueError("rows out of order")
                yield (last := number), row
