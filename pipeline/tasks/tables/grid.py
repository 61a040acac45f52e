"""Collecting cells of text, a block of rows at a time, within the limits."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.tasks.tables.table import Limits


class Grid:
    """Keeps no spaces around cells and no empty rows, and an empty column costs nothing."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits
        self._blocks: list[tuple[np.ndarray, dict[int, pa.ChunkedArray]]] = []
        self._used: set[int] = set()
        self._rows = self._width = self._bytes = 0

    def add(
        self, numbers: Sequence[int], columns: Iterable[tuple[int, Sequence[str] | pa.ChunkedArray]]
    ) -> None:
        """The rows' numbers, and each column's place from 0 with a cell for every row."""
        block, filled = {}, np.zeros(len(numbers), bool)
        for place, cells in columns:
            self._width = max(self._width, place + 1)
            if not isinstance(cells, pa.ChunkedArray):
                cells = pa.chunked_array([pa.array(cells, pa.large_string())])
            cells = pc.utf8_trim_whitespace(cells)
            lengths = pc.binary_length(cells).to_numpy()
            if size := int(lengths.sum()):
                block[place] = cells
                filled |= lengths > 0
                self._bytes += size
        self._used.update(block)
        self._rows += int(filled.sum())
        self._limits.check(self._path, self._rows - 1, len(self._used), self._bytes)
        if not filled.all():
            mask = pa.array(filled)
            block = {place: cells.filter(mask) for place, cells in block.items()}
        if block:
            self._blocks.append((np.fromiter(numbers, np.int64)[filled], block))

    def frame(self) -> pd.DataFrame:
        """Labelled by row number and place. One column stands for each run of empty ones."""
        if not self._blocks:
            return pd.DataFrame()
        places = sorted({0, *self._used, *(p + 1 for p in self._used if p + 1 < self._width)})
        chunks: dict[int, list[pa.Array]] = {place: [] for place in places}
        for numbers, block in sorted(self._blocks, key=lambda block: block[0][0]):
            blank = pa.repeat(pa.scalar("", pa.large_string()), len(numbers))
            for place in places:
                chunks[place] += block[place].chunks if place in block else [blank]
        table = pa.table({str(place): pa.chunked_array(chunks[place]) for place in places})
        frame = table.to_pandas(use_threads=False)
        frame.index = np.sort(np.concatenate([numbers for numbers, _ in self._blocks]))
        return frame.set_axis(places, axis=1)
