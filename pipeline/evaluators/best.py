"""Which snapshot is the best, and keeping `best.pt` from ever getting worse."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from pipeline.evaluators.evaluator import is_below

SaveBest = Callable[[dict[str, Any]], None]  # given the contents of `best.pt`


class Result(NamedTuple):
    metric: float
    mean_return: float
    confirmed: bool  # at the stop value, on fresh episodes

    def is_confirmed_at(self, goal: float | None) -> bool:
        """A resumed run may have another goal."""
        return self.confirmed and goal is not None and not is_below(self.metric, goal)

    def rank(self, goal: float | None) -> tuple[bool, float, float]:
        """A confirmed score beats any other, which may be luck, until the goal is raised."""
        return self.is_confirmed_at(goal), self.metric, self.mean_return


class BestFile:
    """After a resume, the file may be ahead of the checkpoint, and may never be matched again."""

    def __init__(self, save: SaveBest, goal: float | None, found: dict[str, Any] | None) -> None:
        self._save, self._goal = save, goal
        self.result: Result | None = None
        if found is not None and (mean_return := found.get("eval_return")) is not None:
            metric, confirmed = found.get("eval_metric", mean_return), found.get("confirmed", False)
            self.result = Result(metric, mean_return, confirmed)

    def offer(self, env_step: int, weights: dict[str, Tensor], result: Result) -> None:
        if self.result is None or result.rank(self._goal) > self.result.rank(self._goal):
            scores = {"eval_return": result.mean_return, "eval_metric": result.metric}
            self._save(
                {"env_step": env_step, "model": weights, "confirmed": result.confirmed} | scores
            )
            self.result = result
