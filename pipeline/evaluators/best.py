"""Which snapshot is the best, and keeping `best.pt` from ever getting worse."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from pipeline.evaluators.metric import order, reaches

SaveBest = Callable[[dict[str, Any]], None]  # given the contents of `best.pt`


class Result(NamedTuple):
    metric: float | None  # None if no episode gave it
    mean_return: float
    confirmed: bool  # at the stop value, on fresh episodes
    share: float  # of the episodes that gave the metric
    sampled: bool

    @classmethod
    def load(cls, saved: dict[str, Any], prefix: str, confirmed: bool) -> "Result | None":
        """From the keys of a checkpoint that `saved_as` gives."""
        if (mean_return := saved.get(f"{prefix}_return")) is None:
            return None
        metric = saved.get(f"{prefix}_metric", mean_return)
        return cls(
            metric=metric if metric is not None and math.isfinite(metric) else None,
            mean_return=mean_return,
            confirmed=confirmed,
            share=saved.get(f"{prefix}_share", 1.0),
            sampled=saved.get(f"{prefix}_sampled", False),
        )

    def saved_as(self, prefix: str) -> dict[str, float | None]:
        return {
            f"{prefix}_return": self.mean_return,
            f"{prefix}_metric": self.metric,
            f"{prefix}_share": self.share,
            f"{prefix}_sampled": self.sampled,
        }

    def reaches(self, goal: float | None) -> bool:
        if goal is None or self.metric is None:
            return False
        return reaches(self.metric, self.share, goal)

    def is_confirmed_at(self, goal: float | None) -> bool:
        """A resumed run may have another goal."""
        return self.confirmed and self.reaches(goal)

    def rank(self, goal: float | None) -> tuple[float, ...]:
        """A confirmed score beats any other, which may be luck, until the goal is raised."""
        return self.is_confirmed_at(goal), *order(self.metric, self.share), self.mean_return


class BestFile:
    """After a resume, the file may be ahead of the checkpoint, and may never be matched again."""

    def __init__(self, save: SaveBest, goal: float | None, found: dict[str, Any] | None) -> None:
        self._save, self._goal = save, goal
        found = found or {}
        self.result = Result.load(found, "eval", found.get("confirmed", False))

    def offer(self, env_step: int, weights: dict[str, Tensor], result: Result) -> None:
        if self.result is None or result.rank(self._goal) > self.result.rank(self._goal):
            contents = {"env_step": env_step, "model": weights, "confirmed": result.confirmed}
            self._save(contents | result.saved_as("eval"))
            self.result = result
