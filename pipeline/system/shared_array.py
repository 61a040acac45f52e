"""Arrays that a child process maps too. They have no name, so no kill can leave one behind."""

import mmap
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHARED_MEMORY_FOLDER = Path("/dev/shm")


def shared_file(in_memory: bool = True) -> int:
    """The descriptor of a new, empty file."""
    in_memory = in_memory and os.access(SHARED_MEMORY_FOLDER, os.W_OK)
    with tempfile.TemporaryFile(dir=SHARED_MEMORY_FOLDER if in_memory else None) as file:
        return os.dup(file.fileno())


def grow(descriptor: int, size: int) -> None:
    """Writes real zeros: a full device then raises OSError now, and not a bus error later."""
    with os.fdopen(os.dup(descriptor), "ab") as file:
        file.write(bytes(size - os.fstat(descriptor).st_size))


class SharedArray(NamedTuple):
    """A handle that stays good in any child that inherits `descriptor`."""

    descriptor: int
    dtype: np.dtype
    length: int

    @classmethod
    def create(cls, dtype: np.dtype, length: int, in_memory: bool = True) -> "SharedArray":
        """Raises OSError if there is no room."""
        descriptor = shared_file(in_memory)
        try:
            grow(descriptor, dtype.itemsize * length)
        except OSError:
            os.close(descriptor)
            raise
        return cls(descriptor, dtype, length)

    def map(self) -> np.ndarray:
        return np.frombuffer(mmap.mmap(self.descriptor, 0), self.dtype, self.length)

    def close(self) -> None:
        os.close(self.descriptor)
