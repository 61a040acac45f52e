"""A stream of its own for each env that draws from the global generators.

Sharing them, an env's numbers would depend on which others its process runs, and on the user's
own program. Seeds could then repeat neither a run nor an episode.
"""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class GlobalRandom:
    """Covers `random`, `np.random` and, once something has imported it, torch on the CPU."""

    def __init__(self, count: int) -> None:
        self._states = [(np.random.MT19937(0), *_current()[1:]) for _ in range(count)]
        self._row: int | None = None

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """For calls of `switch_to`. The caller's own streams come back at the end."""
        before = _current()
        try:
            yield
        finally:
            self._put_away()
            _install(*before)

    @contextlib.contextmanager
    def only(self, seed: int | None = None) -> Iterator[None]:
        """Use the first stream."""
        with self.borrowed():
            self.switch_to(0)
            if seed is not None:
                self.seed(seed)
            yield

    def switch_to(self, row: int) -> None:
        self._put_away()
        _install(*self._states[row])
        self._row = row

    def seed(self, seed: int) -> None:
        """The stream in use."""
        random.seed(f"{seed}")  # from a number, it would repeat NumPy's stream
        np.random.seed(seed)
        if generator := _torch_generator():
            generator.manual_seed(seed)

    def _put_away(self) -> None:
        if self._row is not None:
            self._states[self._row], self._row = _current(), None


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _current() -> tuple[Any, Any, Any]:
    generator = _torch_generator()
    return get_bit_generator(), random.getstate(), generator and generator.get_state()


def _install(numpy: Any, python: Any, torch: Any) -> None:
    set_bit_generator(numpy)
    random.setstate(python)
    if torch is not None:
        _torch_generator().set_state(torch)
