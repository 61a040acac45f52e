"""Weights and rollouts between two processes that take turns, through shared memory."""

import mmap
import os
import pickle
from typing import Any

from pipeline.system.messages import logger
from pipeline.system.shared_array import grow
from pipeline.system.tensors import as_arrays


class SharedBuffer:
    """Holds one message at a time. Only a small handle to it has to travel by the pipe."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = memoryview(b"")
        self._full = False

    def put(self, tree: Any) -> Any:
        """The handle with which the other process takes `tree`."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(as_arrays(tree), protocol=5, buffer_callback=buffers.append)
        parts = [buffer.raw() for buffer in buffers]
        if not self._make_room(sum(len(part) for part in parts)):
            return pickled, [bytearray(part) for part in parts]
        places = []
        start = 0
        for part in parts:
            places.append(slice(start, start := start + len(part)))
            self._memory[places[-1]] = part
        return pickled, places

    def take(self, handle: Any) -> Any:
        pickled, places = handle
        self._map()
        buffers = [self._memory[place] if isinstance(place, slice) else place for place in places]
        return pickle.loads(pickled, buffers=buffers)  # tensors are copied out of the buffer

    def _make_room(self, size: int) -> bool:
        self._map()
        if size > len(self._memory) and not self._full:
            try:
                grow(self._descriptor, size + size // 8)
            except OSError as error:
                self._full = True
                logger.warning(
                    f"Too little shared memory ({error.strerror}): the collector uses a pipe."
                )
                return False
            self._map()
        return size <= len(self._memory)

    def _map(self) -> None:
        if (size := os.fstat(self._descriptor).st_size) > len(self._memory):
            self._memory = memoryview(mmap.mmap(self._descriptor, size))
