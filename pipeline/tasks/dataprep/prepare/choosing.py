"""From training rows to a plan. No function here is ever given a test row."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.guard import GuardedScorer
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.prepare.search import Budget, Proposer, search
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import BRIER, CrossValidation, FitError, perfect_score


@dataclass(frozen=True)
class Choice:
    plan: Plan
    baseline: Plan
    report: dict[str, Any]


def choose_plan(
    problem: Problem,
    refolded: Problem,
    model: Model,
    metric: str,
    proposer: Proposer,
    budget: Budget,
) -> Choice:
    """Search on `problem`. The result must then beat the baseline on the folds of `refolded`."""
    # Accuracy moves in jumps of whole rows, so a search on it would mostly fit noise.
    smooth = metric == "accuracy" and hasattr(model.make(problem.task), "predict_proba")
    search_metric = BRIER if smooth else metric
    scorer, pruner, validator = (
        GuardedScorer(CrossValidation(rows, model, name), rows, budget.fit_seconds)
        for rows, name in ((problem, search_metric), (refolded, search_metric), (refolded, metric))
    )
    validator = validator if smooth else pruner  # for its cache
    case = Case(problem, model, scorer)
    try:
        scorer.score(case.baseline)
        scores = baseline = validator.fold_scores(case.baseline)
    except FitError as error:
        raise ConfigError(
            f"The baseline cannot be scored with estimator={model.name}, metric={metric}: {error}."
        ) from None
    found = search(case, pruner, proposer, budget, perfect_score(search_metric))
    with contextlib.suppress(FitError):
        scores = validator.fold_scores(found.plan)
    improved = bool(scores.mean() > baseline.mean() and np.sign(scores - baseline).sum() > 0)
    report = {
        "improved": improved,
        "validation_score": float((scores if improved else baseline).mean()),
        "baseline_validation_score": float(baseline.mean()),
        "fits": len(found.trials),
        "stop_reason": found.stop_reason,
        "search_metric": search_metric,
        "trials": found.trials,
    }
    return Choice(found.plan if improved else case.baseline, case.baseline, report)
