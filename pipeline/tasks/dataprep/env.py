"""DataPrep-v0. `conf/env/dataprep.yaml` says what each option means."""

import contextlib
import functools
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym

from pipeline.errors import ConfigError
from pipeline.system.messages import logger
from pipeline.system.validation import from_plain, number_rule
from pipeline.tasks.dataprep import workbench
from pipeline.tasks.dataprep.cases import shared_cases
from pipeline.tasks.dataprep.estimators import KINDS, Model
from pipeline.tasks.dataprep.guard import FITTER
from pipeline.tasks.dataprep.loading import LIMITS
from pipeline.tasks.dataprep.operators import POOLS, STOP
from pipeline.tasks.dataprep.scoring import FitError, choose_metric
from pipeline.tasks.dataprep.workbench import Workbench

Observation = dict[str, Any]
_DRAWS = 5  # tables to try in a reset, before a failing baseline ends the run
_LOWEST_R2 = -1.0  # one wild prediction would otherwise outweigh every other reward


def _between(low: float, high: float, kind: str = "a number") -> Any:
    return number_rule(lambda x: low <= x <= high, f"{kind} from {low:g} to {high:g}")


@dataclass(frozen=True)
class DataPrepOptions:
    data: str | PathLike | None = None
    estimator: Any = KINDS  # one or a list, each checked by `Model`
    metric: Any = None  # checked by `choose_metric`
    folds: Annotated[int, _between(2, 20, "a whole number")] = 3
    pool_seed: Annotated[int, _between(0, 2**32, "a whole number")] = 0
    max_columns: Annotated[int, _between(1, LIMITS.columns, "a whole number")] = 100
    max_steps: Annotated[int, _between(1, 1000, "a whole number")] = 6
    undo_losses: bool = False
    step_cost: Annotated[float, _between(0, 1e9)] = 0.002
    failure_penalty: Annotated[float, _between(0, 1e9)] = 0.05
    operator_pool: Annotated[int, _between(1, len(POOLS), "a whole number")] = 1
    fit_seconds: Annotated[float, _between(1e-3, 1e6)] | None = 10.0
    render_mode: str | None = None


class DataPrepEnv(gym.Env[Observation, dict[str, Any]]):
    def __init__(self, **keywords: object) -> None:
        """The keywords are the fields of `DataPrepOptions`."""
        options = from_plain(DataPrepOptions, vars(DataPrepOptions()) | keywords)
        self._options = options
        if options.render_mode is not None:
            raise ConfigError("DataPrep-v0 does not render. The prepare command shows the steps.")
        specs = options.estimator
        if not isinstance(specs, list | tuple) or not specs:
            specs = [specs]
        models = [Model(spec) for spec in specs]
        folder = None if options.data is None else Path(options.data).expanduser().absolute()
        self._cases = shared_cases(
            folder=folder,
            models=models,
            metric=options.metric,
            folds=options.folds,
            seed=options.pool_seed,
            seconds=options.fit_seconds,
            synthetic=options.operator_pool > 1,
        )
        widest = self._cases.pool.widest
        if widest > options.max_columns:
            raise ConfigError(
                f"max_columns is {options.max_columns}, but the pool has a table with {widest} "
                f"columns beside its target. Set it to {widest} or more."
            )
        self._sizes = options.max_columns, options.operator_pool
        self.observation_space = workbench.observation_space(*self._sizes)
        self.action_space = workbench.action_space(*self._sizes)
        self.counter_names = tuple(
            f"{operator.name}/{what}"
            for operator in POOLS[options.operator_pool]
            for what in ("successes", "failures", "reward")
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        cases = self._cases
        for _ in range(_DRAWS):
            table, model = self.np_random.integers([cases.pool.size, len(cases.models)]).tolist()
            self._case = cases.get(table, model)
            self._steps = 0
            try:
                self._bench = Workbench(self._case, *self._sizes)
                return self._bench.observe(), self._info()
            except FitError as error:
                cause = f"{self._case.model.name} fails on {self._case.problem.name}: {error}."
                _warn_once(f"{cause} That table is skipped.")
        raise ConfigError(f"No baseline could be scored in {_DRAWS} draws. The model {cause}")

    def step(self, action: dict[str, Any]) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        bench = self._bench
        operator_index = int(action["operator"])
        column = int(action["column"])
        operator = bench.operators[operator_index]
        outcome = "failures"
        reward = -self._options.failure_penalty
        if operator is STOP:
            outcome = "successes"
            reward = 0.0
        elif bench.valid_pairs()[operator_index, column]:
            with contextlib.suppress(FitError):
                reward = self._apply(operator_index, column) - self._options.step_cost
                outcome = "successes"
        self._steps += 1
        counters = {f"{operator.name}/{outcome}": 1.0, f"{operator.name}/reward": reward}
        truncated = operator is not STOP and self._steps >= self._options.max_steps
        info = self._info() | {"counters": counters}
        return bench.observe(), reward, operator is STOP, truncated, info

    def close(self) -> None:
        FITTER.close()

    def provenance(self) -> dict[str, Any]:
        return {"tables": self._cases.pool.checksums}

    def _apply(self, operator_index: int, column: int) -> float:
        """Adds a step to the plan, unless it is a loss to undo, and returns the gain in score."""
        bench = self._bench
        before = self._floored(bench.score)
        plan = bench.extended(operator_index, column)
        score = self._case.scorer.score(plan)
        if score > bench.score or not self._options.undo_losses:
            bench.adopt(plan, score)
        return self._floored(bench.score) - before

    def _floored(self, score: float) -> float:
        is_r2 = choose_metric(self._cases.metric, self._case.problem.task) == "r2"
        return max(score, _LOWEST_R2) if is_r2 else score

    def _info(self) -> dict[str, Any]:
        problem = self._case.problem
        bench = self._bench
        steps = [step.in_words(problem) for step in bench.plan.steps]
        names = {"table": problem.name, "estimator": self._case.model.name}
        return names | {"score": bench.score, "steps": steps}


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)
