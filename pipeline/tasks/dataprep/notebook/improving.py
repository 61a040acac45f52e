"""How to prepare the features of a notebook's model. Only its training rows are ever used."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.estimators import Model, kind_of
from pipeline.tasks.dataprep.notebook.code import Steps, can_write
from pipeline.tasks.dataprep.notebook.fits import Fit
from pipeline.tasks.dataprep.notebook.kernel import Run
from pipeline.tasks.dataprep.operators import BY_NAME
from pipeline.tasks.dataprep.plan import Plan, PlanStep
from pipeline.tasks.dataprep.prepare.search import Budget, Proposer, search, wins
from pipeline.tasks.dataprep.scoring import (
    BRIER,
    FitError,
    Scorer,
    choose_metric,
    perfect_score,
    require_finite,
)

UNCHANGED = Steps(Plan(), scaled=False)
_FOLDS, _FEW_FOLDS, _REPEATS = 5, 3, 3
_MOST_FACTORS = 24


@dataclass(frozen=True)
class Gain:
    before: float
    after: float
    error: float  # the standard error of the difference
    lasts: bool  # in a split by time, whether the latest rows gain too

    @property
    def is_clear(self) -> bool:
        margin = max(2 * self.error, 1e-3 * abs(self.before))
        return self.lasts and self.after - self.before > margin


class Trials:
    """Cross-validation of one model, in the notebook's kernel."""

    def __init__(
        self, run: Run, fit: Fit, metric: str | None, seed: int, seconds: float | None
    ) -> None:
        self.fit, self.metric = fit, choose_metric(metric, fit.task)
        self.problem, self.splitter = fit.problem(run)
        self._ask = functools.partial(run.ask, "cross_validate", seconds, **fit.key)
        self._seed, self._known = seed * 100, dict[Any, np.ndarray]()
        self._search_folds = _FEW_FOLDS if fit.is_costly else _FOLDS

    def scores(self, steps: Steps, metric: str, *rounds: int) -> np.ndarray:
        """Each round has folds of its own. Round 0 searches, 1 prunes, and the others confirm."""
        code = steps.code(self.problem, "prepared")
        if (key := (code, metric, rounds)) not in self._known:
            folds = [fold for number in rounds for fold in self._folds(number)]
            scores = self._ask(code=code, metric=metric, folds=folds)
            self._known[key] = require_finite(np.array(scores), metric)
        return self._known[key]

    def own_score(self) -> float:
        """Of the model as it is."""
        return float(self.scores(UNCHANGED, self.metric, 2).mean())

    def _folds(self, number: int) -> list[list[list[int]]]:
        count = self._search_folds if number < 2 else _FOLDS
        if self.splitter.kind == "time":  # no seed changes these, but other cuts do
            count += number
        folds = self.splitter.usable_folds(count, self._seed + number, self.problem.target)
        if len(folds) < 2:
            raise FitError(f"its rows give too few folds by {self.splitter.kind}")
        return [[fitted.tolist(), scored.tolist()] for fitted, scored in folds]

    def _best_common_steps(self) -> Steps:
        """Standardising, alone or with products, splines or a power."""
        best, chosen = self.scores(UNCHANGED, self.metric, 0), UNCHANGED
        products = "all_products" if len(self.problem.names) <= _MOST_FACTORS else "products"
        varied = tuple(np.flatnonzero(self.problem.features.nunique() > 5).tolist())
        plans = [Plan(), Plan((PlanStep(products),))]
        if self.fit.one_width and 1 < len(varied) < min(len(self.problem.names), _MOST_FACTORS):
            plans.insert(1, Plan((PlanStep("all_products", varied),)))  # not of one-hot columns
        for name in ("spline", "yeo_johnson"):
            if varied and can_write(BY_NAME[name], self.fit):
                plans.append(Plan((PlanStep(name, varied),)))
        for steps in (Steps(plan, scaled=True) for plan in plans):
            with contextlib.suppress(FitError):
                if wins(scores := self.scores(steps, self.metric, 0), best, self._perfect):
                    chosen, best = steps, scores
        return chosen

    def search(self, proposer: Proposer, budget: Budget) -> tuple[Steps, dict[str, Any]]:
        smooth = self.metric == "accuracy" and self.fit.has_probabilities
        metric, standardised = BRIER if smooth else self.metric, Steps(Plan(), scaled=True)
        pair = (self.scores(steps, metric, 0) for steps in (UNCHANGED, standardised))
        scaled = not wins(next(pair), next(pair), perfect_score(metric))
        scorer, pruner = (_PlanScorer(self, scaled, metric, number) for number in (0, 1))
        case = Case(self.problem, Model(kind_of(self.fit.module)), scorer)
        allowed = functools.partial(can_write, fit=self.fit)
        found = search(case, pruner, proposer, budget, perfect_score(metric), allowed)
        steps = self._simplest(self._best_common_steps(), Steps(found.plan, scaled))
        facts = {"fits": len(found.trials), "stop_reason": found.stop_reason}
        return steps, facts | {"search_metric": metric, "trials": found.trials}

    def confirm(self, steps: Steps) -> Gain:
        by_time = self.splitter.kind == "time"
        rounds = [2] if by_time else range(2, 2 + _REPEATS)
        before, after = (self.scores(x, self.metric, *rounds) for x in (UNCHANGED, steps))
        # Folds share their training rows, which Nadeau and Bengio's second term allows for.
        variance = (after - before).var(ddof=1) * (1 / len(after) + 1 / (_FOLDS - 1))
        lasts = not by_time or bool(after[-1] > before[-1])
        return Gain(float(before.mean()), float(after.mean()), float(variance**0.5), lasts)

    @property
    def _perfect(self) -> float:
        return perfect_score(self.metric)

    def _simplest(self, common: Steps, found: Steps) -> Steps:
        """More steps must beat fewer."""
        best = UNCHANGED
        options = [common, replace(found, scaled=False), found]
        for steps in sorted(options, key=lambda option: len(option.plan.steps) + option.scaled):
            with contextlib.suppress(FitError):
                scores, rival = (self.scores(x, self.metric, 1) for x in (steps, best))
                best = steps if wins(scores, rival, self._perfect) else best
        return best


@dataclass(frozen=True)
class _PlanScorer(Scorer):
    trials: Trials
    scaled: bool
    metric: str
    round: int

    def fold_scores(self, plan: Plan) -> np.ndarray:
        return self.trials.scores(Steps(plan, self.scaled), self.metric, self.round)
