"""One figure for a set of episodes, of which some may have given no value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CLEAR_ERRORS = 2  # standard errors by which one mean must exceed another
_CLEAR_SHARE = 0.2  # and by how much of the larger one's size
FEW_EPISODES = 5  # fewer say too little about their spread


class Metric(NamedTuple):
    """Higher is better."""

    mean: float | None  # None if no episode gave a value
    spread: float  # the standard deviation between episodes
    episodes: int
    share: float  # of them that gave a value

    @classmethod
    def of(cls, values: Sequence[float] | np.ndarray) -> "Metric":
        """Sum up the episodes' values. NaN and infinity stand for no value."""
        given = np.isfinite(values)
        if not given.any():
            return cls(mean=None, spread=0.0, episodes=len(values), share=0.0)
        share = float(given.mean())
        mean = counted_against(float(np.mean(values, where=given)), share)
        spread = float(np.where(given, values, 0).std(ddof=1)) if len(values) > 1 else 0.0
        return cls(mean, spread, len(values), share)

    def reaches(self, goal: float, errors: float = 0) -> bool:
        """Whether the mean, moved by so many standard errors, is at the goal."""
        if self.mean is None:
            return False
        moved = self.mean + errors * self.spread / math.sqrt(self.episodes)
        return reaches(moved, self.share, goal)

    def is_clearly_below(self, other: "Metric") -> bool:
        """Whether the other mean is higher by more than luck, and by enough to matter."""
        if self.mean is None or other.mean is None:
            return other.mean is not None
        wider = max(self.spread, other.spread)
        variance = sum(
            (side.spread if side.episodes >= FEW_EPISODES else wider) ** 2 / side.episodes
            for side in (self, other)
        )
        size = max(abs(self.mean), abs(other.mean))
        margin = max(_CLEAR_ERRORS * math.sqrt(variance), _CLEAR_SHARE * size)
        return other.mean - self.mean > margin


def counted_against(mean: float, share: float) -> float:
    """The mean of the `share` of episodes that gave a value, made worse by those that did not.

    They count as 0 against a positive mean. That would raise a negative one, which is divided.
    """
    return mean * share if mean > 0 else mean / share


def reaches(mean: float, share: float, goal: float) -> bool:
    """Whether a mean is at the goal.

    A goal of 0 or less needs every episode's value, as no number is sure to be a miss.
    """
    if goal <= 0 and share < 1:
        return False
    return mean >= goal or math.isclose(mean, goal)  # equal returns may be off by a rounding error


def order(mean: float | None, share: float) -> tuple[bool, float, float]:
    """A key to sort by. Below 0 a missing value may stand for any loss, so fewer of them win."""
    if mean is None:
        return False, 0, 0
    if mean > 0:
        return True, 1, mean
    return False, share, mean
