"""A stream of its own for each env that draws from the global generators.

Sharing them, an env's numbers would depend on which others its process runs, and on the user's
own program. Seeds could then repeat neither a run nor an episode.
"""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class _Streams(NamedTuple):
    """The states of the three global generators."""

    numpy: np.random.BitGenerator
    python: tuple
    torch: object  # a tensor, or None while nothing has imported torch
    next_word: int | None = None  # that `python` will give, if known


class GlobalRandom:
    """Covers `random`, `np.random` and, once something has imported it, torch on the CPU."""

    def __init__(self, count: int) -> None:
        self._states = [_current()._replace(numpy=np.random.MT19937(0)) for _ in range(count)]
        self._row: int | None = None

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Allow calls of `switch_to`. The caller's own streams come back at the end."""
        before = _current()
        try:
            yield
        finally:
            self._put_away()
            _install(before)

    @contextlib.contextmanager
    def only(self, seed: int | None = None) -> Iterator[None]:
        """Use the first stream."""
        with self.borrowed():
            self.switch_to(0)
            if seed is not None:
                self.seed(seed)
            yield

    @contextlib.contextmanager
    def afresh(self, seed: int) -> Iterator[None]:
        """Use a stream that begins at `seed` and is then dropped, which spares saving it."""
        before = _current()
        try:
            set_bit_generator(self._states[0].numpy)
            self.seed(seed)
            yield
        finally:
            _install(before)

    def switch_to(self, row: int) -> None:
        self._put_away()
        _install(self._states[row])
        self._row = row

    def seed(self, seed: int) -> None:
        """Seed the stream in use."""
        random.seed(f"{seed}")  # from a number, it would repeat NumPy's stream
        np.random.seed(seed)
        if generator := _torch_generator():
            generator.manual_seed(seed)

    def _put_away(self) -> None:
        if self._row is not None:
            self._states[self._row] = _after_use(self._states[self._row])
            self._row = None


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def _torch_state() -> object:
    generator = _torch_generator()
    return None if generator is None else generator.get_state()


def _current() -> _Streams:
    return _Streams(get_bit_generator(), random.getstate(), _torch_state())


def _after_use(before: _Streams) -> _Streams:
    """The streams after an env has had them. Leaves Python's generator one word further on.

    `random.getstate` takes as long as a small env's step, and few envs draw from `random`. Its
    next word shows whether this one has.
    """
    word = random.getrandbits(32)
    python = before.python
    has_spare_gaussian = python[2] is not None  # which `random.gauss` takes without a draw
    if word != before.next_word or has_spare_gaussian:
        version, (*words, position), spare_gaussian = random.getstate()
        python = version, (*words, position - 1), spare_gaussian  # puts our word back
    return _Streams(get_bit_generator(), python, _torch_state(), word)


def _install(streams: _Streams) -> None:
    set_bit_generator(streams.numpy)
    random.setstate(streams.python)
    if streams.torch is not None:
        _torch_generator().set_state(streams.torch)
