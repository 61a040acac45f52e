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
from pipeline.errors import ConfigError, EnvError
from pipeline.evaluators.background import BackgroundEvaluators
from pipeline.evaluators.best import BestFile, Result
from pipeline.evaluators.evaluator import Evaluator, Score, is_below
from pipeline.models.actor_critic import ActorCritic
from pipeline.system.messages import logger
from pipeline.system.processes import ChildDiedError, can_start_children

Row = dict[str, Any]


@dataclass(frozen=True)
class Snapshot:
    env_step: int
    update: int
    wall_seconds: float
    weights: dict[str, Tensor]
    to_beat: float | None  # the best score when it was taken; None asks for a full evaluation


class NoEvaluation:
    """`evaluator=none`, and what the ranks other than 0 have."""

    @property
    def solved(self) -> bool:
        return False

    def summary(self) -> dict[str, float | None]:
        return {"final_return": None, "best_return": None}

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
        self, config: Config, envs: EnvFactory, model: ActorCritic, file: BestFile
    ) -> None:
        self._config, self._model, self._file = config.evaluator, model, file
        build = functools.partial(Evaluator, config, envs)
        workers = config.evaluator.workers if can_start_children() else 0
        self._evaluator = BackgroundEvaluators(build, workers) if workers else build()
        self._lag = config.evaluator.lag_updates if workers else 0
        self._pending: deque[tuple[Snapshot, Callable[[], Score]]] = deque()
        self._best_snapshot: Snapshot | None = None
        self._best: Result | None = None
        self._latest: Result | None = None  # None also after an evaluation that failed
        self._last_step, self._last_seconds = 0, 0.0  # of the latest snapshot
        self._goal = config.env.stop_value
        self._unreported = {*config.env.info_keys, *config.env.info_sum_keys, self._config.info_key}
        self._has_warned = False

    @property
    def solved(self) -> bool:
        """Whether the best snapshot has reached `env.stop_value`."""
        if self._goal is None or self._best is None:
            return False
        trusted = self._best.confirmed or not self._config.n_episode_confirm
        return trusted and not is_below(self._best.metric, self._goal)

    def summary(self) -> dict[str, float | None]:
        best = self._file.result
        results = {"final": self._latest, "best": best}
        if best is not None and best.is_confirmed_at(self._goal):
            results["confirmed"] = best
        scores = {f"{name}_return": item and item.mean_return for name, item in results.items()}
        if self._config.info_key is not None:
            scores |= {f"{name}_metric": item and item.metric for name, item in results.items()}
        return scores

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        steps, seconds = self._config.every_env_steps, self._config.every_seconds
        if steps is not None and env_step // steps > self._last_step // steps:
            return True
        return seconds is not None and wall_seconds - self._last_seconds >= seconds

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        """The final evaluation is never a short one, and no step is evaluated twice."""
        if env_step > self._last_step or not (self._latest or self._pending):
            self._last_step, self._last_seconds = env_step, wall_seconds
            to_beat = None if final or self._best is None else self._best.metric
            if to_beat is not None and self._goal is not None:
                to_beat = min(to_beat, self._goal)  # the best may be above it, unconfirmed
            self._start(Snapshot(env_step, update, wall_seconds, self._model.snapshot(), to_beat))

    def results(self, update: int | None) -> Iterator[Row]:
        """A row of metrics for each score that counts by `update`; with None, for all."""
        while self._pending and (
            update is None or update >= self._pending[0][0].update + self._lag
        ):
            snapshot, wait = self._pending.popleft()
            row: Row = {"env_step": snapshot.env_step, "wall_seconds": snapshot.wall_seconds}
            try:
                score = wait()
            except (EnvError, ChildDiedError, ConfigError) as error:
                # A greedy agent goes where training won't. A metric that never came is a mistake.
                if isinstance(error, ConfigError) and self._best is None:
                    raise
                logger.warning(
                    f"The evaluation at step {snapshot.env_step:,} failed, and the run goes on. "
                    f"{error}"
                )
                self._latest = None
                yield row | {"eval_failed": 1}
            else:
                self._keep_if_best(snapshot, score)
                yield row | self._row(score)

    def state_dict(self) -> dict[str, Any]:
        best, latest = self._best, self._latest
        return {
            "best": None if self._best_snapshot is None else vars(self._best_snapshot),
            "best_return": best and best.mean_return,
            "best_metric": best and best.metric,
            "confirmed": best is not None and best.confirmed,
            "latest_return": latest and latest.mean_return,
            "latest_metric": latest and latest.metric,
            "last_step": self._last_step,
            "last_seconds": self._last_seconds,
            "pending": [vars(snapshot) for snapshot, _ in self._pending],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        def result(name: str, confirmed: bool) -> Result | None:
            value = state[f"{name}_return"]
            return (
                None
                if value is None
                else Result(state.get(f"{name}_metric", value), value, confirmed)
            )

        self._best = result("best", state.get("confirmed", False))
        self._latest = result("latest", False)
        self._last_step, self._last_seconds = state["last_step"], state["last_seconds"]
        for snapshot in state["pending"]:
            self._start(Snapshot(**snapshot))
        if self._best is not None:
            self._best_snapshot = snapshot = Snapshot(**state["best"])
            self._file.offer(snapshot.env_step, snapshot.weights, self._best)  # it may be missing

    def close(self) -> None:
        self._evaluator.close()

    def _start(self, snapshot: Snapshot) -> None:
        wait = self._evaluator.submit(snapshot.weights, snapshot.env_step, snapshot.to_beat)
        self._pending.append((snapshot, wait))

    def _keep_if_best(self, snapshot: Snapshot, score: Score) -> None:
        """The fresh mean replaces a score that may be luck."""
        mean_return = (score.fresh or score.episodes).mean_return
        self._latest = result = Result(score.metric, mean_return, score.confirmed)
        if self._best is None or result.rank(self._goal) > self._best.rank(self._goal):
            self._best_snapshot, self._best = snapshot, result
            self._file.offer(snapshot.env_step, snapshot.weights, result)

    def _row(self, score: Score) -> Row:
        episodes, fresh = score.episodes, score.fresh
        if episodes.truncated and not self._has_warned:
            self._has_warned, limit = True, self._config.max_episode_steps
            logger.warning(
                f"Evaluation episodes were cut at evaluator.max_episode_steps ({limit:,})."
            )
        for key in sorted(filter(None, self._unreported - episodes.info.keys())):
            logger.warning(f"No evaluation episode had '{key}' in its info. Is it spelt right?")
        self._unreported.clear()
        row = {
            "eval_return": episodes.mean_return,
            "eval_return_std": float(np.std(episodes.returns)),
            "eval_length": float(np.mean(episodes.lengths)),
            "eval_episodes": len(episodes.returns),
        }
        row |= {f"eval_info/{key}": mean for key, mean in episodes.mean_info().items()}
        if fresh is not None:
            row |= {"fresh_return": fresh.mean_return, "fresh_episodes": len(fresh.returns)}
            row |= {f"fresh_info/{key}": mean for key, mean in fresh.mean_info().items()}
        return row
