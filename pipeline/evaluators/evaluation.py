"""When to take a snapshot of the model, when its score counts, and which is the best so far."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError, EnvError, RunError
from pipeline.evaluators.acting import Evidence, RecentTraining, require_sampling
from pipeline.evaluators.background import BackgroundEvaluators
from pipeline.evaluators.best import BestFile, Result
from pipeline.evaluators.evaluator import Evaluator, Score
from pipeline.evaluators.report import Notices, score_row
from pipeline.models.model import Model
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
    evidence: tuple = ()  # the fields of an `Evidence`


class NoEvaluation:
    """`evaluator=none`, and what the ranks other than 0 have."""

    @property
    def solved(self) -> bool:
        return False

    def summary(self) -> dict[str, float | str | None]:
        return {"final_return": None, "best_return": None}

    def observe(self, row: Mapping[str, float]) -> None:
        pass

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

    def __init__(self, config: Config, envs: EnvFactory, model: Model, file: BestFile) -> None:
        self._config, self._model, self._file = config.evaluator, model, file
        if config.evaluator.agent == "sampled":
            require_sampling(config, "evaluator.agent")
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
        self._training = RecentTraining(self._config.info_key)
        self._trains_in_another_env = bool(config.env.eval_kwargs or config.env.train_wrappers)
        self._notices = Notices(config, envs)
        self._failure: Exception | None = None  # of the latest evaluation that failed

    @property
    def solved(self) -> bool:
        """Whether the best snapshot has reached `env.stop_value`."""
        if self._best is None:
            return False
        trusted = self._best.confirmed or not self._config.n_episode_confirm
        return trusted and self._best.reaches(self._goal)

    def summary(self) -> dict[str, float | str | None]:
        """Raises for a run that has nothing to show, so call it once the run is saved."""
        best = self._file.result
        if best is None and self._failure is not None:
            raise RunError(
                "Every evaluation failed, so the run has no score and no best.pt. Its agent is in "
                f"checkpoints/last.pt. {self._failure}"
            )
        if best is not None and best.metric is None:
            self._notices.require_metric()
        results = {"final": self._latest, "best": best}
        if best is not None and best.is_confirmed_at(self._goal):
            results["confirmed"] = best
        scores: dict[str, float | str | None] = {}
        for name, result in results.items():
            scores[f"{name}_return"] = result and result.mean_return
            if self._config.info_key is not None:
                scores[f"{name}_metric"] = result and result.metric
            if result is not None and result.sampled:
                scores[f"{name}_agent"] = "sampled"
        return scores

    def observe(self, row: Mapping[str, float]) -> None:
        """Take in an update's row of metrics."""
        self._training.add(row)
        self._notices.observe(row)

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        steps, seconds = self._config.every_env_steps, self._config.every_seconds
        if steps is not None and env_step // steps > self._last_step // steps:
            return True
        return seconds is not None and wall_seconds - self._last_seconds >= seconds

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        """The final evaluation is never a short one, and no step is evaluated twice."""
        if env_step > self._last_step or not (self._latest or self._pending):
            self._last_step, self._last_seconds = env_step, wall_seconds
            snapshot = Snapshot(
                env_step=env_step,
                update=update,
                wall_seconds=wall_seconds,
                weights=self._model.snapshot(),
                to_beat=None if final else self._to_beat(),
                evidence=tuple(self._evidence(final)),
            )
            self._start(snapshot)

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
                # A greedy agent goes where training won't.
                if isinstance(error, ConfigError) and self._best is None:
                    raise
                logger.warning(
                    f"The evaluation at step {snapshot.env_step:,} failed, and the run goes on. "
                    f"{error}"
                )
                self._latest = None
                self._failure = error
                yield row | {"eval_failed": 1}
            else:
                self._notices.tell_of(score, snapshot.env_step)
                self._keep_if_best(snapshot, score)
                yield row | score_row(score, self._config.info_key)

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "best": None if self._best_snapshot is None else vars(self._best_snapshot),
            "confirmed": self._best is not None and self._best.confirmed,
            "last_step": self._last_step,
            "last_seconds": self._last_seconds,
            "pending": [vars(snapshot) for snapshot, _ in self._pending],
            "recent_training": self._training.rows,
            "reported_keys": sorted(self._notices.reported),
        }
        for name, result in (("best", self._best), ("latest", self._latest)):
            state |= result.saved_as(name) if result else {f"{name}_return": None}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = Result.load(state, "best", state.get("confirmed", False))
        self._latest = Result.load(state, "latest", confirmed=False)
        self._training.rows = state.get("recent_training", [])
        self._notices.reported = set(state.get("reported_keys", ()))
        self._last_step, self._last_seconds = state["last_step"], state["last_seconds"]
        for snapshot in state["pending"]:
            self._start(Snapshot(**snapshot))
        if self._best is not None:
            self._best_snapshot = snapshot = Snapshot(**state["best"])
            self._file.offer(snapshot.env_step, snapshot.weights, self._best)  # it may be missing

    def close(self) -> None:
        self._evaluator.close()

    def _to_beat(self) -> float | None:
        best = self._best
        if best is None or best.metric is None or best.share < 1:  # a lower mean may rank higher
            return None
        # The best may be above the goal, unconfirmed.
        return best.metric if self._goal is None else min(best.metric, self._goal)

    def _evidence(self, final: bool) -> Evidence:
        """Returns in another env say little, so there the first and last evaluations make sure."""
        was_sampled = self._latest is not None and self._latest.sampled
        is_first_or_last = final or not (self._best or self._pending)
        is_in_doubt = was_sampled or (self._trains_in_another_env and is_first_or_last)
        return self._training.evidence(is_in_doubt)

    def _start(self, snapshot: Snapshot) -> None:
        evidence = Evidence(*snapshot.evidence)
        wait = self._evaluator.submit(
            snapshot.weights, snapshot.env_step, snapshot.to_beat, evidence
        )
        self._pending.append((snapshot, wait))

    def _keep_if_best(self, snapshot: Snapshot, score: Score) -> None:
        """The fresh mean replaces a score that may be luck."""
        self._latest = result = Result(
            metric=score.metric.mean,
            mean_return=(score.fresh or score.episodes).mean_return,
            confirmed=score.confirmed,
            share=score.metric.share,
            sampled=score.sampled,
        )
        if self._best is None or result.rank(self._goal) > self._best.rank(self._goal):
            self._best_snapshot, self._best = snapshot, result
            self._file.offer(snapshot.env_step, snapshot.weights, result)
