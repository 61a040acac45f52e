"""Splitting text into a grid of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pipeline.tasks.tables.table import DataError, Limits

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the comma loses: it may be a decimal mark
_SAMPLE_LINES = 200
_LINE_CHARACTERS = 1_000_000
_CHUNK_ROWS = 50_000

NumberedRows = Iterable[tuple[int, list[str]]]


def split_text(path: Path, data: bytes, limits: Limits) -> tuple[pd.DataFrame, str, list[int]]:
    """Every row, titles included; the separator; and how many cells the first lines have."""
    line_count = data.count(b"\n") + (not data.endswith(b"\n"))
    limits.check(path, rows=line_count - 1)
    lines = _whole_rows(list(itertools.islice(io.BytesIO(data), _SAMPLE_LINES)))
    separator, width = _find_separator([line.decode() for line in lines])
    limits.check(path, columns=width)
    widths = [_width(line.decode()[:_LINE_CHARACTERS], separator) for line in lines]
    titles = lines[: widths.index(width)] if width in widths else []
    plain = (
        separator.isascii()
        and separator != " "
        and f'{separator} "'.encode() not in b"".join(lines)
    )
    grid = _split_regular(path, data, titles, separator, width, line_count) if plain else None
    if grid is None:
        grid = grid_of(path, _rows(path, data, separator, width), limits)
    return grid, separator, widths


def grid_of(path: Path, rows: NumberedRows, limits: Limits) -> pd.DataFrame:
    """Rows of any lengths as one frame of text."""
    chunks, count, filled = [], 0, ((number, row) for number, row in rows if any(row))
    while chunk := dict(itertools.islice(filled, _CHUNK_ROWS)):
        count, width = count + len(chunk), max(map(len, chunk.values()))
        limits.check(path, rows=count - 1, columns=width)
        padded = [row + [""] * (width - len(row)) for row in chunk.values()]
        chunks.append(pd.DataFrame(padded, index=list(chunk), dtype="str"))
    return pd.concat(chunks).astype("str").fillna("") if chunks else pd.DataFrame()


def _whole_rows(lines: list[bytes]) -> list[bytes]:
    """A row with line breaks inside quotes moves to its first line, and leaves the others empty."""
    unpaired = (i for i, line in enumerate(lines) if line.count(b'"') % 2)
    for start in unpaired:
        if re.search(rb'(^|[\t;|,])"', lines[start]) and (end := next(unpaired, None)):
            lines[start : end + 1] = [b"".join(lines[start : end + 1]), *[b""] * (end - start)]
    return lines


def _find_separator(lines: list[str]) -> tuple[str, int]:
    """The separator that cuts the most lines into the same number of cells, and that number."""
    lines = [line[:_LINE_CHARACTERS] for line in lines if line.strip()]
    declared = re.fullmatch(r'"?sep=(.)"?\n', lines[0]) if lines else None
    scores: list[tuple[float, str, int]] = []
    for separator in [declared[1]] if declared else [*_SEPARATORS, " "]:
        widths = Counter(_width(line, separator) for line in lines)
        del widths[1]
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        # Spaces also occur within cells, so they separate only where nothing else does.
        if widths.total() >= len(lines) / 2 and (separator != " " or not scores):
            scores.append((count if separator != "," else 0.8 * count, separator, width))
    _, separator, width = max(scores, key=lambda score: score[0], default=(0, ",", 1))
    return separator, width


def _width(line: str, separator: str) -> int:
    line = line.strip() if separator == " " else line
    try:
        return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # a cell over the module's size limit: this is hardly the separator
        return 1


def _split_regular(
    path: Path, data: bytes, titles: list[bytes], separator: str, width: int, line_count: int
) -> pd.DataFrame | None:
    """Arrow's fast reader, if each line below the titles is one row of `width` cells."""
    above, names = b"".join(titles), [str(column) for column in range(width)]
    try:
        body = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(len(above))),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if body.num_rows != line_count - len(titles):
        return None
    grid = body.to_pandas().set_axis(range(width), axis=1)
    grid.index = pd.Index(np.arange(len(titles), line_count) + 1)
    if not above.strip():
        return grid
    top = {
        number: (row + [""] * width)[:width]
        for number, row in _rows(path, above.replace(b'"', b""), separator, None)
    }
    return pd.concat([pd.DataFrame(list(top.values()), index=list(top), dtype="str"), grid])


def _rows(
    path: Path, data: bytes, separator: str, width: int | None
) -> Iterator[tuple[int, list[str]]]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number, widest = 1, 0  # of the first full row, which is the header if there is one
    try:
        for row in reader:
            if width and widest and any(cell.strip() for cell in row[widest:]):
                raise DataError(
                    f"{path}, row {number}: it has {len(row)} cells, but the rows above have "
                    f"{widest}. Put quotes around any cell that contains {separator!r}."
                )
            if width and not widest and len(row) >= width - 1 and len(row) > 1:
                widest = max(len(row), width)
            yield number, row[: widest or None]
            number = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{path}, row {number}: a quotation mark is out of place, or a cell is far too long."
        ) from None
