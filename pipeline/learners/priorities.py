"""Drawing indices in proportion to their weights."""

import math

import numpy as np


class Priorities:
    """Weights in blocks of √n, so that a whole batch is drawn or updated in a few array calls.

    A block's sums are always recomputed, never adjusted, so rounding errors cannot build up.
    """

    def __init__(self, size: int) -> None:
        side = math.isqrt(size - 1) + 1
        self._side = side
        self._blocks = np.zeros((side, side))
        self._sums = np.zeros(side)
        self._running_sums = np.zeros((side, side))  # within each block
        self._changed = np.zeros(side, bool)
        self.weights = self._blocks.reshape(-1)

    @property
    def total(self) -> float:
        self._update_sums()
        return float(self._sums.sum())

    def set(self, indices: np.ndarray, weights: np.ndarray | float) -> None:
        self.weights[indices] = weights
        self._changed[indices // self._side] = True

    def draw(self, count: int, rng: np.random.Generator, batches: int = 1) -> np.ndarray:
        """Draw `count` indices, just as that many equal `batches` would come one after another.

        None has a weight of 0: each point is above 0, and at most the total.
        """
        shares = 1 - rng.random((batches, 2, count // batches))
        self._update_sums()
        totals = self._sums.cumsum()
        blocks = totals.searchsorted(shares[:, 0].ravel() * totals[-1])
        points = shares[:, 1].ravel() * self._running_sums[blocks, -1]
        # A binary search in each block at once: numpy's takes only one array.
        found = blocks * self._side
        length = self._side
        running_sums = self._running_sums.ravel()
        while half := length // 2:
            found += np.where(running_sums[found + (half - 1)] < points, half, 0)
            length -= half
        return found

    def _update_sums(self) -> None:
        if len(changed := np.flatnonzero(self._changed)):
            blocks = self._blocks[changed]
            self._sums[changed] = blocks.sum(1)
            self._running_sums[changed] = blocks.cumsum(1)
            self._changed[:] = False
