"""When to evaluate, and which snapshot is the best so far."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from pipeline.config.schema import EvaluatorConfig
from pipeline.evaluators.background import ScoreQueue, Snapshot
from pipeline.evaluators.evaluator import Episodes


class Scoreboard:
    def __init__(
        self, config: EvaluatorConfig, queue: ScoreQueue, weights: Callable[[], dict[str, Tensor]]
    ) -> None:
        self._config, self._queue, self._weights = config, queue, weights
        self.best: Snapshot | None = None
        self.best_return: float | None = None
        self.latest_return: float | None = None
        self._last_step, self._last_seconds = 0, 0.0  # of the latest snapshot

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        steps, seconds = self._config.every_env_steps, self._config.every_seconds
        if steps is not None and env_step // steps > self._last_step // steps:
            return True
        return seconds is not None and wall_seconds - self._last_seconds >= seconds

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        """The final evaluation is never a short one, and no step is evaluated twice."""
        if env_step > self._last_step:
            self._last_step, self._last_seconds = env_step, wall_seconds
            to_beat = None if final else self.best_return
            self._queue.submit(Snapshot(env_step, update, wall_seconds, self._weights(), to_beat))

    def settle(self, update: int | None) -> Iterator[tuple[Snapshot, Episodes]]:
        """The scores that take effect by `update`, or all that are left."""
        while scored := self._queue.pop_due(update):
            snapshot, episodes = scored
            self.latest_return = episodes.mean_return
            if self.best_return is None or episodes.mean_return > self.best_return:
                self.best, self.best_return = snapshot, episodes.mean_return
            yield scored

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": None if self.best is None else vars(self.best),
            "best_return": self.best_return,
            "latest_return": self.latest_return,
            "last_step": self._last_step,
            "last_seconds": self._last_seconds,
            "pending": [vars(snapshot) for snapshot in self._queue.pending],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = None if state["best"] is None else Snapshot(**state["best"])
        self.best_return, self.latest_return = state["best_return"], state["latest_return"]
        self._last_step, self._last_seconds = state["last_step"], state["last_seconds"]
        for snapshot in state["pending"]:
            self._queue.submit(Snapshot(**snapshot))
