"""Arrays that a child process maps too. They have no name, so no kill can leave one behind."""

import mmap
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SHARED_MEMORY_FOLDER = Path("/dev/shm")


class SharedArray(NamedTuple):
    """A handle that stays good in any child that inherits `descriptor`."""

    descriptor: int
    dtype: np.dtype
    length: int

    @classmethod
    def create(cls, dtype: np.dtype, length: int, in_memory: bool = True) -> "SharedArray":
        """Raises OSError if there is no room; claiming it now avoids a bus error later."""
        folder = SHARED_MEMORY_FOLDER if in_memory and SHARED_MEMORY_FOLDER.is_dir() else None
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(dtype.itemsize * length))
            file.flush()
            return cls(os.dup(file.fileno()), dtype, length)

    def map(self) -> np.ndarray:
        return np.frombuffer(mmap.mmap(self.descriptor, 0), self.dtype, self.length)

    def close(self) -> None:
        os.close(self.descriptor)
