"""DataPrep-v0. `conf/env/dataprep.yaml` says what each option means."""

import contextlib
import functools
import numbers
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from pipeline.errors import ConfigError
from pipeline.system.messages import logger
from pipeline.tasks.dataprep import workbench
from pipeline.tasks.dataprep.cases import shared_cases
from pipeline.tasks.dataprep.estimators import KINDS, Model
from pipeline.tasks.dataprep.guard import FITTER
from pipeline.tasks.dataprep.loading import LIMITS
from pipeline.tasks.dataprep.operators import OPERATORS, STOP
from pipeline.tasks.dataprep.scoring import FitError, Metric, choose_metric
from pipeline.tasks.dataprep.workbench import Workbench

Observation = dict[str, Any]
_DRAWS = 5  # tables to try in a reset, before a failing baseline ends the run
_LOWEST_R2 = -1.0  # one wild prediction would otherwise outweigh every other reward


class DataPrepEnv(gym.Env[Observation, dict[str, Any]]):
    counter_names = tuple(
        f"{operator.name}/{what}"
        for operator in OPERATORS
        for what in ("successes", "failures", "reward")
    )

    def __init__(
        self,
        data: str | Path | None = None,
        estimator: str | Mapping[str, Any] | Sequence[Any] = KINDS,
        metric: Metric = None,
        folds: int = 3,
        pool_seed: int = 0,
        max_columns: int = 100,
        max_steps: int = 6,
        undo_losses: bool = False,
        step_cost: float = 0.002,
        failure_penalty: float = 0.05,
        fit_seconds: float | None = 10.0,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise ConfigError("DataPrep-v0 does not render. The prepare command shows the steps.")
        self._max_columns = int(_checked("max_columns", max_columns, 1, LIMITS.columns, True))
        self._max_steps = _checked("max_steps", max_steps, 1, 1000, True)
        if not isinstance(undo_losses, bool):
            raise ConfigError(f"undo_losses must be true or false, not {undo_losses!r}.")
        self._undo_losses = undo_losses
        self._step_cost = _checked("step_cost", step_cost, 0, 1e9)
        self._failure_penalty = _checked("failure_penalty", failure_penalty, 0, 1e9)
        specs: Any = estimator if isinstance(estimator, list | tuple) and estimator else [estimator]
        self._cases = shared_cases(
            None if data is None else Path(data).expanduser().absolute(),
            [Model(spec) for spec in specs],
            metric,
            int(_checked("folds", folds, 2, 20, True)),
            int(_checked("pool_seed", pool_seed, 0, 2**32, True)),
            None if fit_seconds is None else _checked("fit_seconds", fit_seconds, 1e-3, 1e6),
        )
        if (widest := self._cases.pool.widest) > max_columns:
            raise ConfigError(
                f"max_columns is {max_columns}, but the pool has a table with {widest} columns "
                f"beside its target. Set it to {widest} or more."
            )
        self.observation_space = workbench.observation_space(self._max_columns)
        self.action_space = workbench.action_space(self._max_columns)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        cases = self._cases
        for _ in range(_DRAWS):
            table, model = self.np_random.integers([cases.pool.size, len(cases.models)]).tolist()
            self._case, self._steps = cases.get(table, model), 0
            try:
                self._bench = Workbench(self._case, self._max_columns)
                return self._bench.observe(), self._info()
            except FitError as error:
                cause = f"{self._case.model.name} fails on {self._case.problem.name}: {error}."
                _warn_once(f"{cause} That table is skipped.")
        raise ConfigError(f"No baseline could be scored in {_DRAWS} draws. The model {cause}")

    def step(self, action: dict[str, Any]) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        bench, pair = self._bench, (int(action["operator"]), int(action["column"]))
        operator, before = OPERATORS[pair[0]], self._floored(bench.score)
        outcome, reward = "failures", -self._failure_penalty
        if operator is STOP:
            outcome, reward = "successes", 0.0
        elif bench.valid_pairs()[pair]:
            with contextlib.suppress(FitError):
                plan = bench.extended(*pair)
                score = self._case.scorer.score(plan)
                if score > bench.score or not self._undo_losses:
                    bench.adopt(plan, score)
                outcome, reward = "successes", self._floored(bench.score) - before - self._step_cost
        self._steps += 1
        counters = {f"{operator.name}/{outcome}": 1.0, f"{operator.name}/reward": reward}
        truncated = operator is not STOP and self._steps >= self._max_steps
        info = self._info() | {"counters": counters}
        return bench.observe(), reward, operator is STOP, truncated, info

    def close(self) -> None:
        FITTER.close()

    def provenance(self) -> dict[str, Any]:
        return {"tables": self._cases.pool.checksums}

    def _floored(self, score: float) -> float:
        is_r2 = choose_metric(self._cases.metric, self._case.problem.task) == "r2"
        return max(score, _LOWEST_R2) if is_r2 else score

    def _info(self) -> dict[str, Any]:
        problem, bench = self._case.problem, self._bench
        steps = [step.in_words(problem) for step in bench.plan.steps]
        names = {"table": problem.name, "estimator": self._case.model.name}
        return names | {"score": bench.score, "steps": steps}


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _checked(name: str, value: Any, low: float, high: float, whole: bool = False) -> float:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (number and low <= value <= high and not (whole and value % 1)):
        wanted = "a whole number" if whole else "a number"
        raise ConfigError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}.")
    return value
