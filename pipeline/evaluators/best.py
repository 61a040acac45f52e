"""Which snapshot is the best. Nothing else decides that, or writes `best.pt`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from pipeline.evaluators.metric import order, reaches


class Result(NamedTuple):
    """What the run remembers of a score."""

    metric: float | None  # None if no episode gave it
    mean_return: float
    confirmed: bool  # at the stop value, on fresh episodes
    share: float  # of the episodes that gave the metric
    sampled: bool
    rating: float | None = None  # in self-play, which ranks by this and not by the metric

    def reaches(self, goal: float | None) -> bool:
        if goal is None or self.metric is None:
            return False
        return reaches(self.metric, self.share, goal)

    def is_confirmed_at(self, goal: float | None) -> bool:
        """Whether fresh episodes bore out this goal. A resumed run may have raised it."""
        return self.confirmed and self.reaches(goal)

    def beats(self, other: "Result | None", goal: float | None) -> bool:
        return other is None or self._rank(goal) > other._rank(goal)

    def _rank(self, goal: float | None) -> tuple[float, ...]:
        """A confirmed score beats any other, which may be luck."""
        if self.rating is not None:
            return self.is_confirmed_at(goal), self.rating
        return self.is_confirmed_at(goal), *order(self.metric, self.share), self.mean_return


class Best:
    """The best snapshot so far.

    `so_far` is the best up to the present step, and is all that the run's decisions go by, so that
    a resume is exact. `in_file` is the same, except after a resume from before `best.pt` was
    written: the file is then ahead, and stays until something beats it.
    """

    def __init__(
        self,
        goal: float | None,
        file: dict[str, Any] | None,
        write_file: Callable[[dict[str, Any]], None],
    ) -> None:
        """`file` has the contents of `best.pt`, if there is one."""
        self._goal = goal
        self._write_file = write_file
        self._env_step = 0
        self._weights: dict[str, Tensor] = {}
        self.so_far: Result | None = None
        self.in_file: Result | None = None
        if file is not None and "result" in file:  # a copy of another checkpoint has none
            self.in_file = Result(**file["result"])

    def consider(self, env_step: int, weights: dict[str, Tensor], result: Result) -> None:
        """Keep this snapshot if it is the best so far, and write it if it beats the file too."""
        if not result.beats(self.so_far, self._goal):
            return
        self._env_step = env_step
        self._weights = weights
        self.so_far = result
        if result.beats(self.in_file, self._goal):
            contents = {"env_step": env_step, "model": weights, "sampled": result.sampled}
            self._write_file(contents | {"result": result._asdict()})
            self.in_file = result

    def score_to_beat(self) -> float | None:
        """The mean above which a short evaluation is worth finishing. None finishes every one."""
        best = self.so_far
        if best is None or best.metric is None:
            return None
        if best.share < 1:  # a lower mean over more episodes may rank higher
            return None
        if self._goal is None:
            return best.metric
        return min(best.metric, self._goal)  # the best may be above the goal, unconfirmed

    def rated(self) -> dict[str, Any] | None:
        """Return the best snapshot's weights and result, if a new one is to be rated against it."""
        if self.so_far is None or self.so_far.rating is None:
            return None
        return self.state_dict()

    def state_dict(self) -> dict[str, Any] | None:
        if self.so_far is None:
            return None
        return {
            "env_step": self._env_step,
            "weights": self._weights,
            "result": self.so_far._asdict(),
        }

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """Restore the best snapshot, and with it a `best.pt` that has gone missing."""
        if state is not None:
            self.consider(state["env_step"], state["weights"], Result(**state["result"]))
