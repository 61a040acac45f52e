"""Drawing indices in proportion to their weights."""

import math

import numpy as np


class Priorities:
    """Weights in blocks of √n, so that a whole batch is drawn or updated in a few array calls.

    A block's sum is always recomputed, never adjusted, so rounding errors cannot build up.
    """

    def __init__(self, size: int) -> None:
        side = math.isqrt(size - 1) + 1
        self._blocks, self._sums = np.zeros((side, side)), np.zeros(side)
        self.weights = self._blocks.reshape(-1)

    @property
    def total(self) -> float:
        return float(self._sums.sum())

    def set(self, indices: np.ndarray, weights: np.ndarray | float) -> None:
        self.weights[indices] = weights
        touched = np.unique(indices // len(self._sums))
        self._sums[touched] = self._blocks[touched].sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Never an index of weight 0."""
        block = _draw_from_rows(np.broadcast_to(self._sums, (count, len(self._sums))), rng)
        return block * len(self._sums) + _draw_from_rows(self._blocks[block], rng)


def _draw_from_rows(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    totals = weights.cumsum(axis=1)
    points = (1 - rng.random(len(weights))) * totals[:, -1]  # above 0, and at most the total
    return (totals < points[:, None]).sum(axis=1)
