"""Splitting text into a grid of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pipeline.tasks.tables.grid import Grid
from pipeline.tasks.tables.table import DataError, Limits

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie the comma loses: it may be a decimal mark
_SAMPLE_LINES, _SAMPLE_BYTES = 200, 8_000_000
_LINE_CHARACTERS = 1_000_000  # of each line in the sample
_LINE_MEGABYTES = 16
_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN = 1 << 18, 1 << 10

Rows = dict[int, list[str]]  # by the number of their first line


def split_text(path: Path, data: bytes, limits: Limits) -> tuple[pd.DataFrame, str, list[int]]:
    """Every row, titles included; the separator; and how many cells the first lines have."""
    _check_lines(path, data)
    lines = _whole_rows(_sample(data))
    separator, width = _find_separator([line.decode() for line in lines])
    _check_size(path, data, separator, width, limits)
    widths = [_width(line.decode()[:_LINE_CHARACTERS], separator) for line in lines]
    # Of the first full row, which is the header if there is one.
    widest = next((max(n, width) for n in widths if n >= width - 1 and n > 1), None)
    titles = b"".join(lines[: widths.index(width)] if width in widths else [])
    plain = (
        separator.isascii()
        and separator not in ' "'
        and f'{separator} "'.encode() not in b"".join(lines)
    )
    grid, regular = Grid(path, limits), True

    def add(rows: Rows) -> None:
        longest = max(map(len, rows.values()), default=0)
        limits.check(path, columns=longest, cells=(len(rows) - 1) * longest)
        grid.add(list(rows), enumerate(itertools.zip_longest(*rows.values(), fillvalue="")))

    # In blocks, so that an odd line sends only its neighbours to the slow reader.
    start, number = len(titles), titles.count(b"\n") + 1
    while start < len(data):
        end = start + max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width)
        end = data.find(b"\n", end) + 1 or len(data)
        block = _split_regular(data, range(start, end), separator, width) if plain else None
        if block is not None:
            grid.add(range(number, number + len(block)), enumerate(block.columns))
            start, number = end, number + len(block)
            continue
        if start == len(titles):
            start, number, titles = 0, 1, b""
        rows, end = _split_irregular(path, data, range(start, end), number, separator, widest)
        add(rows)
        start, number, regular = end, number + data.count(b"\n", start, end), False
    if regular:  # the table's shape is beyond doubt, so a title may hold anything
        titles = titles.replace(b'"', b"")
    rows, _ = _split_irregular(path, titles, range(len(titles)), 1, separator, None)
    add({number: row[: width if regular else widest] for number, row in rows.items()})
    return grid.frame(), separator, widths


def _check_lines(path: Path, data: bytes) -> None:
    start, most = 0, _LINE_MEGABYTES * 10**6
    while len(data) - start > most:
        if not (start := data.rfind(b"\n", start, start + most + 1) + 1):
            raise DataError(
                f"{path} has a line over the limit of {_LINE_MEGABYTES} MB. Is it a table?"
            )


def _check_size(path: Path, data: bytes, separator: str, width: int, limits: Limits) -> None:
    """Empty lines, and breaks inside quotes, make no rows. An empty cell is still a cell."""
    limits.check(path, columns=width, size_bytes=len(data))
    mark = separator.encode() if separator.isascii() and separator != " " else b""
    rows = data.count(b"\n")
    cells = rows + (data.count(mark) if mark else 0)
    if rows > limits.rows or max(cells, rows * width) > limits.cells:  # or else, no need to look
        rows, cells, quoted = 0, 0, False
        for start in range(0, len(data), _BLOCK_BYTES):
            codes = np.frombuffer(data[start : start + _BLOCK_BYTES], np.uint8)
            inside = np.logical_xor.accumulate(codes == ord('"')) ^ quoted
            bare, quoted = codes[~inside].tobytes(), inside[-1]
            cells += len(bare) - len(bare.translate(None, mark + b"\n"))
            ends = np.frombuffer(bare.translate(None, mark + b" "), np.uint8) == ord("\n")
            rows += int(np.count_nonzero(ends[1:] & ~ends[:-1]))
            limits.check(path, rows - 1, width, cells=cells - width)
    limits.admit(path, len(data), (rows - 1) * width)


def _sample(data: bytes) -> list[bytes]:
    lines, size = [], 0
    for line in itertools.islice(io.BytesIO(data), _SAMPLE_LINES):
        lines.append(line)
        if (size := size + min(len(line), _LINE_CHARACTERS)) > _SAMPLE_BYTES:
            break
    return lines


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


def _split_regular(data: bytes, span: range, separator: str, width: int) -> pa.Table | None:
    """Arrow's fast reader, if each line is one row of `width` cells."""
    block = data[span.start : span.stop]
    lines = block.count(b"\n") + (not block.endswith(b"\n"))
    if lines * width > 2 * len(block):  # mostly empty lines, which Arrow would pad
        return None
    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block)),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a quoted cell end with the block, though it may go on in the next.
    whole = len(table) == lines and (span.stop == len(data) or "\n" not in table[-1][-1].as_py())
    return table if whole else None


def _split_irregular(
    path: Path, data: bytes, span: range, first: int, separator: str, widest: int | None
) -> tuple[Rows, int]:
    """The rows that begin within `span`, numbered from `first`, and where the last one ends."""
    stream, rows, number = io.BytesIO(data), {}, first
    stream.seek(span.start)
    lines = map(bytes.decode, stream)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if widest and len(row) > widest and "".join(row[widest:]).strip():
                raise DataError(
                    f"{path}, row {number}: it has {len(row)} cells, but the rows above have "
                    f"{widest}. Put quotes around any cell that contains {separator!r}."
                )
            if any(row):
                rows[number] = row[:widest]
            number = first + reader.line_num
            if stream.tell() >= span.stop:
                break
    except csv.Error:
        raise DataError(
            f"{path}, row {number}: a quotation mark is out of place, or a cell is far too long."
        ) from None
    return rows, stream.tell()
