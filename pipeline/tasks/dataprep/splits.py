"""The train/test split and the folds. They depend only on the group or time column."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pipeline.tasks.dataprep.problem import Fold

MIN_GROUPS = 5


@dataclass(frozen=True)
class Splitter:
    """What a split keeps together: each row alone, its group, or all the rows of one time."""

    kind: Literal["random", "group", "time"]
    keys: np.ndarray  # one for each row

    @classmethod
    def of_rows(cls, count: int) -> "Splitter":
        return cls("random", np.arange(count))

    @property
    def count(self) -> int:
        return len(np.unique(self.keys))

    def take(self, rows: np.ndarray) -> "Splitter":
        return Splitter(self.kind, self.keys[rows])

    def hold_out(self, share: float, seed: int) -> Fold:
        """Training rows and test rows. By time, the test rows are the latest."""
        place = self._places(seed)
        reached = np.bincount(place).cumsum()[:-1] / len(place)
        train = place <= np.abs(reached - (1 - share)).argmin()
        return np.flatnonzero(train), np.flatnonzero(~train)

    def folds(self, count: int, seed: int) -> tuple[Fold, ...]:
        """By time, each fold is fitted on all that came before it."""
        place, by_time = self._places(seed), self.kind == "time"
        parts = min(count + by_time, place.max() + 1)
        part = place * parts // (place.max() + 1)
        return tuple(
            (np.flatnonzero(part < i if by_time else part != i), np.flatnonzero(part == i))
            for i in range(by_time, parts)
        )

    def usable_folds(self, count: int, seed: int, target: np.ndarray) -> tuple[Fold, ...]:
        """Those with enough rows to learn from, and more than one class."""
        return tuple(
            (fitted, scored)
            for fitted, scored in self.folds(count, seed)
            if len(fitted) >= MIN_GROUPS and (target[fitted] != target[fitted[0]]).any()
        )

    def _places(self, seed: int) -> np.ndarray:
        """Each row's unit, numbered in order of time or else at random."""
        distinct, place = np.unique(self.keys, return_inverse=True)
        if self.kind == "time":
            return place
        return np.random.default_rng(seed).permutation(len(distinct))[place]
