"""The evaluations of one run. Each takes three steps:

1. `submit` takes a `Snapshot` of the model.
2. An `Evaluator` plays episodes with it, here or in a background process, and returns a `Score`.
3. `results` offers that to `Best`, which writes `best.pt`, and yields a row of metrics.
"""

import functools
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError, EnvError, PacelineError, RunError
from pipeline.evaluators.acting import Evidence, RecentTraining, require_sampling
from pipeline.evaluators.background import BackgroundEvaluators
from pipeline.evaluators.best import Best, Result
from pipeline.evaluators.evaluator import Evaluator
from pipeline.evaluators.report import Notices, score_row
from pipeline.evaluators.self_play import SelfPlayEvaluator
from pipeline.evaluators.snapshot import Snapshot
from pipeline.models.build import Networks
from pipeline.system.messages import logger
from pipeline.system.processes import ChildDiedError, can_start_children
from pipeline.system.status import status


class Evaluation:
    """Decides when a snapshot is taken, and when its score counts.

    A background score counts a fixed number of updates after its snapshot. Training waits for one
    that is late, so timing never changes a run.
    """

    def __init__(self, config: Config, envs: EnvFactory, model: Networks, best: Best) -> None:
        if config.evaluator.agent == "sampled":
            require_sampling(config, "evaluator.agent")
        self._config = config.evaluator
        self._goal = config.env.stop_value
        self._trains_in_another_env = bool(config.env.eval_kwargs or config.env.train_wrappers)
        self._model = model
        self._best = best
        self._training = RecentTraining(config.evaluator.info_key)
        self._notices = Notices(config, envs)

        self._pending: deque[Snapshot] = deque()  # whose scores do not count yet
        self._last_step = 0  # of the latest snapshot
        self._last_seconds = 0.0
        self._latest: Result | None = None  # None also after an evaluation that failed
        self._failure: PacelineError | None = None  # of the latest evaluation that failed

        evaluator_class = SelfPlayEvaluator if envs.layout.is_competitive else Evaluator
        build = functools.partial(evaluator_class, config, envs)
        self._evaluator: Evaluator | BackgroundEvaluators
        if config.evaluator.workers and can_start_children():
            self._evaluator = BackgroundEvaluators(build, config.evaluator.workers)
            self._lag_updates = config.evaluator.lag_updates
        else:
            self._evaluator = build()
            self._lag_updates = 0

    @property
    def solved(self) -> bool:
        """Whether the best snapshot has reached `env.stop_value`."""
        best = self._best.so_far
        if best is None:
            return False
        if self._config.n_episode_confirm:
            return best.is_confirmed_at(self._goal)
        return best.reaches(self._goal)

    @property
    def latest_was_sampled(self) -> bool:
        return self._latest is not None and self._latest.sampled

    def observe(self, row: Mapping[str, float]) -> None:
        """Take in an update's row of metrics."""
        self._training.add(row)
        self._notices.observe(row)

    def is_due(self, env_step: int, wall_seconds: float) -> bool:
        steps = self._config.every_env_steps
        if steps is not None and env_step // steps > self._last_step // steps:
            return True
        seconds = self._config.every_seconds
        return seconds is not None and wall_seconds - self._last_seconds >= seconds

    def submit(self, env_step: int, update: int, wall_seconds: float, final: bool = False) -> None:
        """Take a snapshot, unless this step has one. The final one gets every episode."""
        if env_step <= self._last_step and (self._latest or self._pending):
            return
        self._last_step = env_step
        self._last_seconds = wall_seconds
        snapshot = Snapshot(
            weights=self._model.snapshot(),
            env_step=env_step,
            update=update,
            wall_seconds=wall_seconds,
            to_beat=None if final else self._best.score_to_beat(),
            evidence=self._evidence(final),
            best=self._best.rated(),
        )
        self._begin(snapshot)

    def results(self, update: int | None) -> Iterator[dict[str, float]]:
        """Yield a row of metrics for each score that counts by `update`; with None, for all."""
        while self._pending:
            if update is not None and update < self._pending[0].update + self._lag_updates:
                return
            snapshot = self._pending.popleft()
            when = {"env_step": snapshot.env_step, "wall_seconds": snapshot.wall_seconds}
            yield when | self._take_score(snapshot)

    def summary(self) -> dict[str, float | str | None]:
        """Return the scores for `summary.json`. Raises if there are none, so save the run first."""
        best = self._best.in_file
        if best is None and self._failure is not None:
            raise RunError(
                "Every evaluation failed, so the run has no score and no best.pt. Its agent is in "
                f"checkpoints/last.pt. {self._failure}"
            )
        if best is not None and best.metric is None:
            self._notices.require_metric()
        scores = self._summed_up("final", self._latest) | self._summed_up("best", best)
        if best is not None and best.is_confirmed_at(self._goal):
            scores |= self._summed_up("confirmed", best)
        return scores

    def state_dict(self) -> dict[str, Any]:
        return {
            "best": self._best.state_dict(),
            "latest": None if self._latest is None else self._latest._asdict(),
            "last_step": self._last_step,
            "last_seconds": self._last_seconds,
            "pending": [snapshot.to_plain() for snapshot in self._pending],
            "recent_training": self._training.rows,
            "reported_keys": sorted(self._notices.reported),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best.load_state_dict(state["best"])
        self._latest = None if state["latest"] is None else Result(**state["latest"])
        self._last_step = state["last_step"]
        self._last_seconds = state["last_seconds"]
        self._training.rows = state["recent_training"]
        self._notices.reported = set(state["reported_keys"])
        for plain in state["pending"]:
            self._begin(Snapshot.from_plain(plain))

    def close(self) -> None:
        self._evaluator.close()

    def _begin(self, snapshot: Snapshot) -> None:
        with status("evaluating"):  # every background process may still be busy
            self._evaluator.begin(snapshot)
        self._pending.append(snapshot)

    def _take_score(self, snapshot: Snapshot) -> dict[str, float]:
        """Wait for a snapshot's score, let it count, and return its metrics."""
        try:
            with status("evaluating"):
                score = self._evaluator.score(snapshot)
        except (EnvError, ChildDiedError, ConfigError) as error:
            if isinstance(error, ConfigError) and self._best.so_far is None:
                raise
            # A greedy agent goes where training never does, so this need not end the run.
            logger.warning(
                f"The evaluation at step {snapshot.env_step:,} failed, and the run goes on. {error}"
            )
            self._latest = None
            self._failure = error
            return {"eval_failed": 1}
        self._notices.tell_of(score, snapshot.env_step)
        self._latest = score.result()
        self._best.consider(snapshot.env_step, snapshot.weights, self._latest)
        return score_row(score, self._config.info_key)

    def _evidence(self, final: bool) -> Evidence:
        """What training says of the sampling agent.

        Returns in another env say little, so there the first and last evaluations play both agents.
        """
        is_first = self._best.so_far is None and not self._pending
        must_compare = self._trains_in_another_env and (is_first or final)
        return self._training.evidence(is_in_doubt=self.latest_was_sampled or must_compare)

    def _summed_up(self, name: str, result: Result | None) -> dict[str, float | str | None]:
        scores: dict[str, float | str | None] = {}
        scores[f"{name}_return"] = None if result is None else result.mean_return
        if self._config.info_key is not None:
            scores[f"{name}_metric"] = None if result is None else result.metric
        if result is not None and result.sampled:
            scores[f"{name}_agent"] = "sampled"
        return scores
