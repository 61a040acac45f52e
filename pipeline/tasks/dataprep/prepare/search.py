"""Trying steps in the order that an agent proposes them, and keeping those that help."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.operators import STOP, Operator
from pipeline.tasks.dataprep.plan import Plan, PlanStep
from pipeline.tasks.dataprep.scoring import FitError, Scorer
from pipeline.tasks.dataprep.workbench import Workbench

_MIN_GAIN = 0.005  # of the distance to a perfect score. Smaller gains are mostly noise
_RIVAL_EVERY = 4  # this often, a step may take the place of those that its columns have


@dataclass(frozen=True)
class Proposer:
    act: Callable[[dict[str, Any]], dict[str, Any]]  # from an observation to a valid action
    pool: int  # of the operators that it knows


@dataclass(frozen=True)
class Budget:
    fits: int
    max_seconds: float | None
    fit_seconds: float | None


@dataclass(frozen=True)
class Found:
    plan: Plan
    trials: list[dict[str, Any]]
    stop_reason: str


def search(
    case: Case,
    second_opinion: Scorer,
    proposer: Proposer,
    budget: Budget,
    perfect: float,
    allowed: Callable[[Operator], bool] = lambda _: True,
) -> Found:
    """The agent may not stop. `second_opinion` has other folds, and prunes what was found."""
    state, started, reason = _Search(case, proposer, perfect, allowed), time.monotonic(), "fits"
    with tqdm(total=budget.fits, desc="Searching", unit="fit", leave=False, disable=None) as bar:
        while len(state.trials) + _pruning_fits(state.bench.plan) < budget.fits:
            if budget.max_seconds is not None and time.monotonic() - started > budget.max_seconds:
                reason = "max_seconds"
                break
            if not state.try_a_step():
                reason = "no_steps_left"
                break
            bar.update(len(state.trials) - bar.n)
    plan = state.bench.plan
    for step in plan.steps[::-1][: min(_pruning_fits(plan), budget.fits - len(state.trials))]:
        if len(plan.steps) > 1:
            needed = _is_needed(step, plan, second_opinion, perfect)
            state.trials.append(step.to_plain(case.problem) | {"kept": needed, "pruning": True})
            plan = plan if needed else plan.without(step)
    return Found(plan, state.trials, reason)


def wins(scores: np.ndarray, rival: np.ndarray, perfect: float) -> bool:
    """In most folds, and by more than the folds disagree."""
    gains = scores - rival
    error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else 0
    margin = max(error, _MIN_GAIN * abs(perfect - rival.mean()))
    return bool(np.mean(gains > 0) > 0.5 and gains.mean() > margin)


def _pruning_fits(plan: Plan) -> int:
    return len(plan.steps) if len(plan.steps) > 1 else 0


def _is_needed(step: PlanStep, plan: Plan, scorer: Scorer, perfect: float) -> bool:
    try:
        rest = scorer.fold_scores(plan.without(step))
    except FitError:  # a later step builds on it
        return True
    with contextlib.suppress(FitError):
        gain = scorer.score(plan) - rest.mean()
        return bool(gain > _MIN_GAIN * abs(perfect - rest.mean()))
    return False


class _Search:
    def __init__(
        self, case: Case, proposer: Proposer, perfect: float, allowed: Callable[[Operator], bool]
    ) -> None:
        self._case, self._propose, self._perfect = case, proposer.act, perfect
        self.bench, self._raw = (
            Workbench(case, len(case.problem.names), proposer.pool) for _ in "ab"
        )
        self._allowed = np.array([[x is not STOP and allowed(x)] for x in self.bench.operators])
        self.trials: list[dict[str, Any]] = []
        self._seen, self._changed = {case.baseline.key(case.problem)}, False

    def try_a_step(self) -> bool:
        """False if there is none left."""
        while (proposal := self._next()) is not None:
            step, plan = proposal
            if (key := plan.key(self._case.problem)) not in self._seen:
                self._seen.add(key)
                self._try(step, plan)
                return True
        return False

    def _next(self) -> tuple[PlanStep, Plan] | None:
        bench, raw = self.bench, self._raw
        fresh = bench.valid_pairs() & self._allowed
        # What the plan so far rules out for a column may be better than what it does there.
        rivals = raw.valid_pairs() & ~bench.applicable & ~bench.tried & self._allowed
        rivals[~raw.applicable[:, 1:].any(1)] = False
        if rivals.any() and (not fresh.any() or len(self.trials) % _RIVAL_EVERY == 3):
            step = self._extended(raw, rivals).steps[-1]
            return step, bench.plan.replacing(step)
        if fresh.any():
            plan = self._extended(bench, fresh)
            return plan.steps[-1], plan
        if not self._changed:
            return None
        # A step that lost may win beside those that were kept since.
        bench.tried[:], raw.tried[:], self._changed = False, False, False
        return self._next()

    def _extended(self, bench: Workbench, valid: np.ndarray) -> Plan:
        action = self._propose(bench.observe(valid))
        return bench.extended(int(action["operator"]), int(action["column"]))

    def _try(self, step: PlanStep, plan: Plan) -> None:
        scorer = self._case.scorer
        trial: dict[str, Any] = step.to_plain(self._case.problem) | {"kept": False}
        try:
            trial["score"] = scorer.score(plan)
            if wins(scorer.fold_scores(plan), scorer.fold_scores(self.bench.plan), self._perfect):
                self.bench.adopt(plan, trial["score"])
                trial["kept"] = self._changed = True
        except FitError as error:
            trial["error"] = str(error)
        self.trials.append(trial)
