"""Excel workbooks, read a row at a time by openpyxl.

calamine is faster, but it builds the whole rectangle up to a stray cell, and reads an error cell
as an empty one.
"""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from pipeline.system.messages import logger
from pipeline.tasks.tables.grid import Grid
from pipeline.tasks.tables.table import DataError, Limits, opening

Row = dict[int, str]  # the text of each filled cell, by its column from 0

_XML_BYTES_PER_BYTE = 10  # a sheet's markup is about this much larger than its CSV
_TAG_BYTES = 64  # more than an element's markup takes on average, so what is left is text
_FREE_TAGS = 1_000_000
_TAGS_PER_PACKED_BYTE = 20
_CHUNK_BYTES = 1 << 20
_BLOCK_CELLS = 1_000_000
_EXCEL_ROWS = 1_048_576
_MOST_EMPTY_CELLS = 200_000_000  # they take no memory, but passing them takes time
_ADDRESS = re.compile(rb'<(?:row|c) r="([A-Z]*)(\d+)"')


def read_workbook(path: Path, limits: Limits) -> pd.DataFrame:
    """Reads the largest visible sheet, as text. A formula gives its saved value."""
    import openpyxl

    with opening(path, "xlsx workbook"), warnings.catch_warnings(), path.open("rb") as file:
        warnings.simplefilter("ignore")  # about styles and extensions, which we do not read
        _check_archive(path, zipfile.ZipFile(file), limits)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        title = ""
        largest = pd.DataFrame()
        for sheet in sheets:
            sheet.reset_dimensions()  # the size that a sheet declares may be wrong, either way
            rows = _filled_rows(path, sheet.iter_rows(values_only=True), limits)
            grid = _collect(path, rows, limits)
            if grid.size > largest.size:
                title = sheet.title
                largest = grid
    if title and len(sheets) > 1:
        logger.warning(
            f"{path} has {len(sheets)} sheets. Only '{title}' was read: it is the largest."
        )
    return largest


def _check_archive(path: Path, archive: zipfile.ZipFile, limits: Limits) -> None:
    """Refuses a workbook that is too large once unpacked, or that openpyxl would misread."""
    entries = archive.infolist()
    limits.check(path, size_bytes=sum(entry.file_size for entry in entries) // _XML_BYTES_PER_BYTE)
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile  # xlsx allows no other, and zipfile unpacks those unbounded
        if entry.filename.endswith((".xml", ".rels")):
            _check_size(path, entry, _chunks(archive, entry), limits)
        if entry.filename.startswith("xl/worksheets/"):
            _check_order(path, _chunks(archive, entry))


def _chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as part:
        while chunk := part.read(_CHUNK_BYTES):
            yield chunk


def _check_size(
    path: Path, entry: zipfile.ZipInfo, chunks: Iterable[bytes], limits: Limits
) -> None:
    """Counts a part's tags, which is far faster than parsing them and keeps nothing in memory."""
    most_tags = _FREE_TAGS + _TAGS_PER_PACKED_BYTE * entry.compress_size
    size_bytes = 0
    tags = 0
    cells = 0
    for chunk in chunks:
        size_bytes += len(chunk)
        tags += chunk.count(b"<") - chunk.count(b"</")
        cells += chunk.count(b"</c>") + chunk.count(b"</si>")
        text_bytes = size_bytes - _TAG_BYTES * tags
        limits.check(path, size_bytes=text_bytes, cells=cells - limits.columns)  # less a header
        if tags > most_tags:
            raise DataError(
                f"{path} is over the limit of {most_tags:,} XML elements for the packed "
                f"size of {entry.filename!r}. Save it again, or as CSV."
            )


def _check_order(path: Path, chunks: Iterable[bytes]) -> None:
    """Refuses rows or cells that are out of order, which openpyxl would silently leave out."""
    previous = (0, 0, b"")
    for chunk in chunks:
        for letters, number in _ADDRESS.findall(chunk):
            address = (int(number), len(letters), letters)  # column Z comes before AA
            if address <= previous:
                raise DataError(
                    f"{path}, row {int(number)}: its cells are stored out of order. "
                    "Save it again, or as CSV."
                )
            previous = address


def _filled_rows(
    path: Path, rows: Iterable[Sequence[object]], limits: Limits
) -> Iterator[tuple[int, Row]]:
    """Yields each row that has a value, with its number. openpyxl gives the empty ones too."""
    last_row = max(_EXCEL_ROWS, limits.rows + 1)
    empty_cells = 0
    for number, values in enumerate(rows, start=1):
        if number > last_row:
            raise DataError(f"{path} is over the limit of {last_row:,} rows in a sheet.")
        if not values:
            continue
        row = {place: str(value) for place, value in enumerate(values) if value not in (None, "")}
        empty_cells += len(values) - len(row)
        if empty_cells > _MOST_EMPTY_CELLS:
            raise DataError(
                f"{path} is over the limit of {_MOST_EMPTY_CELLS:,} empty cells. Delete the "
                "columns to the right of the table, or save it as CSV."
            )
        if row:
            yield number, row


def _collect(path: Path, rows: Iterable[tuple[int, Row]], limits: Limits) -> pd.DataFrame:
    """Builds the sheet's frame a block of rows at a time, within the limits."""
    grid = Grid(path, limits)
    block: dict[int, Row] = {}
    places: set[int] = set()
    size_bytes = 0

    def flush() -> None:
        columns = ((place, [row.get(place, "") for row in block.values()]) for place in places)
        grid.add(list(block), columns)
        block.clear()

    for number, row in rows:
        block[number] = row
        places.update(row)
        size_bytes += sum(map(len, row.values()))  # cells share their strings until a flush
        limits.check(path, rows=len(block) - 1, columns=len(places), size_bytes=size_bytes)
        if len(block) * len(places) >= _BLOCK_CELLS:
            flush()
    flush()
    return grid.frame()
