"""Limits on a checkpoint, so that a small or empty file cannot take hours, or all memory."""

import os
import zipfile
from pathlib import Path
from typing import BinaryIO, NamedTuple

import torch

from pipeline.errors import RunError
from pipeline.system.machine import total_memory

MAX_DEPTH = 100
MAX_REPEATED_VALUES = 1_000_000  # by lists and dicts that appear more than once
MAX_PLAIN_BYTES = 256_000_000  # of all that is no tensor or array
MAX_GROWTH_BYTES = 256_000_000  # of the archive when unpacked, and of a view beyond its storage
_CONTAINERS = (dict, list, tuple, set)


class PastLimitError(Exception):
    """Its text completes "FILE is refused: "."""


def check_archive(file: BinaryIO, path: Path) -> None:
    """Raises `zipfile.BadZipFile` for one that is damaged. Leaves the file at its start."""
    size = os.fstat(file.fileno()).st_size
    if not zipfile.is_zipfile(file):
        raise zipfile.BadZipFile
    if size > total_memory():  # it may be sound, and fit another machine
        raise RunError(f"{path} has {size / 1e9:,.1f} GB, which is more than the memory here.")
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > size + MAX_GROWTH_BYTES:
            raise PastLimitError(f"unpacked, it grows by more than {_megabytes(MAX_GROWTH_BYTES)}")
        # Compressed, it could be far slower to read than its size suggests.
        if _plain_bytes(archive) > min(size, MAX_PLAIN_BYTES):
            raise PastLimitError("it holds too much that is no tensor or array")
        if archive.testzip() is not None:  # torch.load never checks these sums
            raise zipfile.BadZipFile
    file.seek(0)


def check_written(draft: BinaryIO, path: Path) -> None:
    """Keep a checkpoint that could not be read again from replacing one that can."""
    if draft.tell() <= MAX_PLAIN_BYTES:
        return
    draft.flush()
    with zipfile.ZipFile(draft.name) as archive:
        if _plain_bytes(archive) > MAX_PLAIN_BYTES:
            raise RunError(
                f"{path} would hold more than {_megabytes(MAX_PLAIN_BYTES)} of lists, dicts and "
                "text. Keep the large state of a callback or an env in arrays."
            )


def check_contents(contents: object) -> None:
    _Survey().extent(contents, depth=0)


class _Extent(NamedTuple):
    values: int
    levels: int


class _Survey:
    """Visits each list and dict once, however often it appears."""

    def __init__(self) -> None:
        self._known: dict[int, _Extent] = {}
        self._repeated = 0

    def extent(self, item: object, depth: int) -> _Extent:
        if isinstance(item, torch.Tensor) and _growth(item) > MAX_GROWTH_BYTES:
            raise PastLimitError("a tensor is far larger than the data behind it")
        if not isinstance(item, _CONTAINERS) or not item:
            return _Extent(values=1, levels=0)
        known = self._known.get(id(item))
        if depth + (known.levels if known else 1) > MAX_DEPTH:
            raise PastLimitError(f"it is nested more than {MAX_DEPTH} deep, or contains itself")
        if known:
            self._repeated += known.values
            if self._repeated > MAX_REPEATED_VALUES:
                raise PastLimitError(f"its shared lists repeat over {MAX_REPEATED_VALUES:,} values")
            return known
        inside = [*item, *item.values()] if isinstance(item, dict) else item
        nested = (*_CONTAINERS, torch.Tensor)
        extents = [self.extent(part, depth + 1) for part in inside if isinstance(part, nested)]
        self._known[id(item)] = _Extent(
            values=len(inside) + sum(extent.values for extent in extents),
            levels=1 + max((extent.levels for extent in extents), default=0),
        )
        return self._known[id(item)]


def _growth(tensor: torch.Tensor) -> int:
    """A view can repeat one stored number any number of times."""
    if tensor.layout != torch.strided:
        return 0
    return tensor.numel() * tensor.itemsize - tensor.untyped_storage().nbytes()


def _plain_bytes(archive: zipfile.ZipFile) -> int:
    return sum(entry.file_size for entry in archive.infolist() if entry.filename.endswith(".pkl"))


def _megabytes(count: int) -> str:
    return f"{count // 10**6} MB"
