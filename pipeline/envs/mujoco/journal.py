"""The calls that rebuild each simulation's `MjData`, which a `Batch` has no way to load."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

METHODS = "reset", "forward", "step"
_LONGEST = 30_000  # calls


class Entry(NamedTuple):
    method: str
    arguments: tuple[int, ...]  # those after the rows
    rows: np.ndarray
    places: np.ndarray  # in the flattened states of `rows`, what was written before the call
    values: np.ndarray


class Journal:
    """Keeps a simulation's calls since its last step, or with hidden state since its last reset."""

    def __init__(self, state: np.ndarray) -> None:
        self._state = state
        self._left = state.copy()  # as each simulation's last call left it
        self._entries: deque[Entry] = deque()
        self._count = 0  # of all entries so far
        self._needed_from = np.zeros(len(state), np.int64)

    def before(self, method: str, rows: np.ndarray, arguments: tuple, has_history: bool) -> None:
        """With `has_history`, a step depends on earlier ones, and only what is new is kept."""
        values = self._state[rows].reshape(-1)
        if method == "reset" or (method == "step" and not has_history):
            self._needed_from[rows] = self._count
        if method == "reset":
            places = np.zeros(0, np.int64)
        elif has_history:  # by their bits, as -0.0 wakes a body
            places = np.flatnonzero(
                values.view(np.int64) != self._left[rows].view(np.int64).ravel()
            )
        else:
            places = np.arange(len(values))
        self._entries.append(Entry(method, arguments, rows.copy(), places, values[places]))
        self._count += 1
        needed = min(self._count - int(self._needed_from.min()), _LONGEST)
        while len(self._entries) > needed:
            self._entries.popleft()

    def after(self, rows: np.ndarray) -> None:
        self._left[rows] = self._state[rows]

    def state_dict(self) -> dict[str, Any]:
        """A few long arrays, as thousands of short ones are slow to save."""
        entries = self._entries
        return {
            "calls": [(e.method, e.arguments, len(e.rows), len(e.places)) for e in entries],
            "rows": np.concatenate([entry.rows for entry in entries]),
            "places": np.concatenate([entry.places for entry in entries]),
            "values": np.concatenate([entry.values for entry in entries]),
            "needed_from": self._needed_from - (self._count - len(entries)),
            "left": self._left.copy(),
        }

    def replay(self, saved: dict[str, Any]) -> Iterator[tuple[str, np.ndarray, tuple]]:
        """Writes the inputs of each saved call, and then yields it for the caller to make."""
        for index, entry in enumerate(_entries(saved)):
            needed = saved["needed_from"][entry.rows] <= index
            if entry.method in METHODS and needed.any():
                states = self._state[entry.rows]
                states.reshape(-1)[entry.places] = entry.values
                self._state[entry.rows[needed]] = states[needed]
                yield entry.method, entry.rows[needed], entry.arguments

    def agrees_with(self, saved: dict[str, Any]) -> bool:
        """After a replay. Another CPU may round differently."""
        return np.allclose(self._left, saved["left"], rtol=0, atol=1e-12, equal_nan=True)


def _entries(saved: dict[str, Any]) -> Iterator[Entry]:
    first_row = first_place = 0
    for method, arguments, row_count, place_count in saved["calls"]:
        rows = saved["rows"][first_row : first_row + row_count]
        written = slice(first_place, first_place + place_count)
        yield Entry(method, arguments, rows, saved["places"][written], saved["values"][written])
        first_row += row_count
        first_place += place_count
