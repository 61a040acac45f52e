"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.system.text import decode, guess_encoding
from pipeline.tasks.tables.table import Limits, Table, opening

_BATCH_BYTES = 200_000_000

Chunks = dict[tuple[int, int], pq.ColumnChunkMetaData]  # by row group and column


def read_parquet(path: Path, limits: Limits, encoding: str | None) -> Table:
    # No threads: Arrow ends the process if a limit on memory leaves no room to start one.
    with opening(path, "Parquet file"), pq.ParquetFile(path, pre_buffer=False) as file:
        _check_size(path, file, limits)
        frame = file.read(use_threads=False).to_pandas(date_as_object=False, use_threads=False)
        return _as_table(path, frame, encoding)


def _check_size(path: Path, file: pq.ParquetFile, limits: Limits) -> None:
    """The sizes in the footer are those of encoded data, in which a repeat takes no room."""
    facts = file.metadata
    groups = [facts.row_group(i) for i in range(facts.num_row_groups)]
    rows = max(facts.num_rows, sum(group.num_rows for group in groups))
    limits.check(path, rows, facts.num_columns, sum(group.total_byte_size for group in groups))
    chunks = _chunks(file)
    values = sum(chunk.num_values for chunk in chunks.values())
    limits.admit(path, 0, values)  # a list counts with all its items
    size = 0
    for piece in _text_sizes(path, file, chunks, limits):
        size += piece
        limits.check(path, size_bytes=size)
    limits.admit(path, size, values)


def _chunks(file: pq.ParquetFile) -> Chunks:
    """pyarrow aborts when asked about a damaged chunk, but raises on reading it. So read first."""
    facts, columns = file.metadata, range(file.metadata.num_columns)
    groups = [i for i in range(facts.num_row_groups) if facts.row_group(i).num_rows > 0]
    flat = [i for i in columns if not facts.schema.column(i).max_repetition_level]
    if lists := sorted({*columns} - {*flat}):  # one row of these may have any size
        file.reader.scan_contents(lists, batch_size=256)
    for group in groups if flat else ():
        next(file.reader.iter_batches(1, [group], flat, use_threads=False))
    return {(g, c): facts.row_group(g).column(c) for g in groups for c in columns}


def _text_sizes(path: Path, file: pq.ParquetFile, chunks: Chunks, limits: Limits) -> Iterator[int]:
    """The decoded bytes of all text, piece by piece, without ever holding it."""
    facts, columns = file.metadata, range(file.metadata.num_columns)
    with pq.ParquetFile(path, metadata=facts, read_dictionary=columns, pre_buffer=False) as coded:
        for (group, column), chunk in chunks.items():
            stored, encodings = chunk.total_uncompressed_size, " ".join(chunk.encodings)
            if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
                yield chunk.num_values * facts.schema.column(column).length
            elif chunk.physical_type != "BYTE_ARRAY":
                continue
            elif "DELTA" in encodings or facts.schema.column(column).logical_type.type == "JSON":
                # Arrow cannot keep these as a dictionary. No value is longer than its chunk.
                rows = max(1, min(limits.megabytes * 10**6, _BATCH_BYTES) // max(1, stored))
                for batch in file.reader.iter_batches(rows, [group], [column], use_threads=False):
                    yield _text_bytes(batch.column(0))
            elif "DICTIONARY" in encodings:
                table = coded.reader.read_row_group(group, [column], use_threads=False)
                yield from map(_text_bytes, table.column(0).chunks)
            else:
                yield stored


def _text_bytes(array: pa.Array) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _text_bytes(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_text_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _text_bytes(array.values)
    if isinstance(array, pa.DictionaryArray):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
    else:
        lengths = pc.binary_length(array.cast(pa.large_binary()))
    return pc.sum(lengths, min_count=0).as_py()


def _as_table(path: Path, frame: pd.DataFrame, encoding: str | None) -> Table:
    unnamed_counter = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.reset_index(drop=unnamed_counter, allow_duplicates=True)
    levels = range(frame.columns.nlevels)
    header = [[str(name).strip() for name in frame.columns.get_level_values(i)] for i in levels]
    columns = (_plain(column, path, encoding) for _, column in frame.items())
    cells = pd.DataFrame(dict(enumerate(columns)))
    return Table(path, header, cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), ".")


def _plain(column: pd.Series, path: Path, encoding: str | None) -> pd.Series:
    if column.dtype.kind in "iufM":
        return column
    if pd.api.types.infer_dtype(column) == "bytes":
        source = f"{path}, column {column.name!r}"
        if encoding is None:  # it may hold hashes, which must not make the file unreadable
            column = column.str.decode(guess_encoding(b"\n".join(column.dropna())), "replace")
        else:
            column = column.map(lambda cell: decode(cell, encoding, source), na_action="ignore")
    text = column.astype("str").fillna("")
    pa.array(text).validate(full=True)  # Arrow takes on trust that a file's text is UTF-8
    return text.str.strip()
