"""The rows of a replay on disk. Each save adds files with the rows that have changed.

A file is never altered, and a checkpoint lists those that it needs, so a kill at any moment leaves
that checkpoint whole. A file is deleted once later ones hold all of its rows.
"""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.errors import RunError
from pipeline.system.files import write_atomically, writing

REPLAY_FOLDER = "checkpoints/replay"  # within a run folder
_FILE_BYTES = 2**25  # small enough to copy, and to be deleted soon after its rows are overwritten

Columns = dict[str, np.ndarray]  # each with a row for every row of the replay


class ReplayFile(NamedTuple):
    number: int
    rows: int
    checksum: int


class ReplayFiles:
    """A file is an array of records, with no header: a row's index, and then its columns."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        fields = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
        self._record = np.dtype([("row", np.int64), *fields])
        rows = len(next(iter(columns.values())))
        self.changed = np.zeros(rows, bool)  # since the last save
        self._holder = np.zeros(rows, np.int32)  # the number of the file with each row, or 0
        self._files: list[ReplayFile] = []  # those of the newest checkpoint, oldest first

    def written(self) -> np.ndarray:
        """Whether each row holds anything, saved or not."""
        return self.changed | (self._holder > 0)

    def save(self, folder: Path) -> list[tuple[int, int, int]]:
        """Returns what the next checkpoint must keep, for `load`."""
        self.delete_unused(folder)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        changed = np.flatnonzero(self.changed)
        step = max(1, _FILE_BYTES // self._record.itemsize)
        for start in range(0, len(changed), step):
            self._write(folder, changed[start : start + step])
        self.changed[:] = False
        in_use = set(np.unique(self._holder).tolist())
        self._files = [file for file in self._files if file.number in in_use]
        return [(file.number, file.rows, file.checksum) for file in self._files]

    def load(self, folder: Path, listed: list[tuple[int, int, int]]) -> None:
        self._files = [ReplayFile(*map(int, item)) for item in listed]
        for file in self._files:
            records = self._read(folder, file)
            for name, column in self.columns.items():
                column[records["row"]] = records[name]
            self._holder[records["row"]] = file.number

    def delete_unused(self, folder: Path) -> None:
        """Before a save, which turns the newest checkpoint into the only older one."""
        in_use = {_path(folder, file.number) for file in self._files}
        with writing(folder):
            for path in set(folder.glob("*.rows")) - in_use:
                path.unlink()

    def _write(self, folder: Path, rows: np.ndarray) -> None:
        records = np.empty(len(rows), self._record)
        records["row"] = rows
        for name, column in self.columns.items():
            records[name] = column[rows]
        data = records.tobytes()
        number = self._files[-1].number + 1 if self._files else 1
        write_atomically(_path(folder, number), data)
        self._files.append(ReplayFile(number, len(rows), zlib.crc32(data)))
        self._holder[rows] = number

    def _read(self, folder: Path, file: ReplayFile) -> np.ndarray:
        path = _path(folder, file.number)
        try:
            has_its_size = path.stat().st_size == file.rows * self._record.itemsize
            data = path.read_bytes() if has_its_size and file.rows <= len(self.changed) else b""
        except OSError as error:
            raise RunError(f"Cannot read {path}: {error.strerror}.") from None
        if not data or zlib.crc32(data) != file.checksum:
            raise RunError(f"{path} is damaged.")
        return np.frombuffer(data, self._record)


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number:06d}.rows"
