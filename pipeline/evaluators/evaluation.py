"""When to take a snapshot of the model, when its score counts, and which is the best so far."""

import functools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.evaluators.background import BackgroundEvaluators
from pipeline.evaluators.evaluator import Evaluator, Score, is_below
from pipeline.models.actor_critic import ActorCritic
from pipeline.system.messages import logger

Row = dict[str, Any]
SaveBest = Callable[[int, dict[str, Tensor], float], None]  # given the step, weights and score


@dataclass(frozen=True)
class Snapshot:
    env_step: int
    update: int
    wall_seconds: float
    weights: dict[str, Tensor]
    to_beat: float | None  # the best score when it was taken; None asks for a full evaluation


class NoEvaluation:
    """What the ranks other than 0 have."""

    @property
    def solved(self) -> bool:
        return False

    def summary(self) -> dict[str, float | None]:
        return {}

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        return False

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        pass

    def results(self, update: int | None) -> Iterator[Row]:
        yield from ()

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass


class Evaluation(NoEvaluation):
    """A background score counts a fixed number of updates after its snapshot.

    Training waits for one that is late, so timing never changes a run.
    """

    def __init__(
        self, config: Config, envs: EnvFactory, model: ActorCritic, save_best: SaveBest
    ) -> None:
        self._config, self._model, self._save_best = config.evaluator, model, save_best
        build, workers = functools.partial(Evaluator, config, envs), config.evaluator.workers
        self._evaluator = BackgroundEvaluators(build, workers) if workers else build()
        self._lag = config.evaluator.lag_updates if workers else 0
        self._pending: deque[tuple[Snapshot, Callable[[], Score]]] = deque()
        self._best: Snapshot | None = None
        self.best_return: float | None = None
        self.latest_return: float | None = None
        self._last_step, self._last_seconds = 0, 0.0  # of the latest snapshot
        self._goal, self._confirmed = config.env.stop_value, False  # whether `best_return` is
        self._has_warned = False

    @property
    def solved(self) -> bool:
        """Whether the best snapshot has reached `env.stop_value`."""
        if self._goal is None or self.best_return is None:
            return False
        trusted = self._confirmed or not self._config.n_episode_confirm
        return trusted and not is_below(self.best_return, self._goal)

    def summary(self) -> dict[str, float | None]:
        scores = {"final_return": self.latest_return, "best_return": self.best_return}
        return scores | ({"confirmed_return": self.best_return} if self._confirmed else {})

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        steps, seconds = self._config.every_env_steps, self._config.every_seconds
        if steps is not None and env_step // steps > self._last_step // steps:
            return True
        return seconds is not None and wall_seconds - self._last_seconds >= seconds

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        """The final evaluation is never a short one, and no step is evaluated twice."""
        if env_step > self._last_step or not (self._best or self._pending):
            self._last_step, self._last_seconds = env_step, wall_seconds
            to_beat = None if final else self.best_return
            if to_beat is not None and self._goal is not None:
                to_beat = min(to_beat, self._goal)  # the best may be above it, unconfirmed
            self._start(Snapshot(env_step, update, wall_seconds, self._model.snapshot(), to_beat))

    def results(self, update: int | None) -> Iterator[Row]:
        """A row of metrics for each score that counts by `update`; with None, for all."""
        while self._pending and (
            update is None or update >= self._pending[0][0].update + self._lag
        ):
            snapshot, wait = self._pending[0]
            score = wait()  # should this fail, the snapshot is still pending in the checkpoint
            self._pending.popleft()
            self._keep_if_best(snapshot, score)
            yield self._row(snapshot, score)

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": None if self._best is None else vars(self._best),
            "best_return": self.best_return,
            "confirmed": self._confirmed,
            "latest_return": self.latest_return,
            "last_step": self._last_step,
            "last_seconds": self._last_seconds,
            "pending": [vars(snapshot) for snapshot, _ in self._pending],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """`best.pt` goes back to that state too: the run will find any later one again."""
        self.best_return, self.latest_return = state["best_return"], state["latest_return"]
        self._confirmed = state.get("confirmed", False)
        self._last_step, self._last_seconds = state["last_step"], state["last_seconds"]
        for snapshot in state["pending"]:
            self._start(Snapshot(**snapshot))
        if state["best"] is not None:
            self._best = Snapshot(**state["best"])
            self._save_best(self._best.env_step, self._best.weights, state["best_return"])

    def close(self) -> None:
        self._evaluator.close()

    def _start(self, snapshot: Snapshot) -> None:
        wait = self._evaluator.submit(snapshot.weights, snapshot.env_step, snapshot.to_beat)
        self._pending.append((snapshot, wait))

    def _keep_if_best(self, snapshot: Snapshot, score: Score) -> None:
        """The fresh mean replaces a score that may be luck. A confirmed score beats any other."""
        self.latest_return = value = (score.fresh or score.episodes).mean_return
        best = self._confirmed and self.solved, self.best_return
        if self.best_return is None or (score.confirmed, value) > best:
            self._best, self.best_return, self._confirmed = snapshot, value, score.confirmed
            self._save_best(snapshot.env_step, snapshot.weights, value)

    def _row(self, snapshot: Snapshot, score: Score) -> Row:
        episodes, fresh, _ = score
        if episodes.truncated and not self._has_warned:
            self._has_warned, limit = True, self._config.max_episode_steps
            logger.warning(
                f"Evaluation episodes were cut at evaluator.max_episode_steps ({limit:,})."
            )
        row = {
            "env_step": snapshot.env_step,
            "wall_seconds": snapshot.wall_seconds,
            "eval_return": episodes.mean_return,
            "eval_return_std": float(np.std(episodes.returns)),
            "eval_length": float(np.mean(episodes.lengths)),
            "eval_episodes": len(episodes.returns),
        }
        if fresh is not None:
            row |= {"fresh_return": fresh.mean_return, "fresh_episodes": len(fresh.returns)}
        return row
