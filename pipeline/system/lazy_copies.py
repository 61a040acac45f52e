"""Copies of a large array that share their memory until they are written to."""

import tempfile
import weakref
import zlib
from typing import IO

import numpy as np

_files: dict[int, tuple[int, IO[bytes]]] = {}  # by an array's id: its checksum, and its contents


def lazy_copy(array: np.ndarray) -> np.ndarray:
    """An ordinary copy, if there is no room for a temporary file."""
    is_by_column = array.flags.f_contiguous
    contents = np.ascontiguousarray(array.T if is_by_column else array)
    try:
        file = _file_with(contents, owner=array)
        mapped = np.asarray(np.memmap(file, contents.dtype, "c", shape=contents.shape))
    except OSError:
        return array.copy("K")
    return mapped.T if is_by_column else mapped


def _file_with(contents: np.ndarray, owner: np.ndarray) -> IO[bytes]:
    checksum = zlib.crc32(contents.data)
    if id(owner) not in _files or _files[id(owner)][0] != checksum:
        file = tempfile.TemporaryFile(prefix="paceline")  # noqa: SIM115 - it goes with its owner
        weakref.finalize(owner, _close, id(owner), file)
        file.write(contents.data)
        file.flush()
        _files[id(owner)] = checksum, file
    return _files[id(owner)][1]


def _close(key: int, file: IO[bytes]) -> None:
    _files.pop(key, None)
    file.close()
