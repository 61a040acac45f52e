"""From training rows to a plan. No function here is ever given a test row."""

from dataclasses import dataclass
from typing import Any

from pipeline.errors import ConfigError
from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.guard import GuardedScorer
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.prepare.search import Propose, search
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import BRIER, CrossValidation, FitError
from pipeline.tasks.dataprep.workbench import Workbench


@dataclass(frozen=True)
class Budget:
    fits: int
    max_seconds: float | None
    fit_seconds: float | None


@dataclass(frozen=True)
class Choice:
    plan: Plan
    baseline: Plan
    report: dict[str, Any]


def choose_plan(
    problem: Problem, refolded: Problem, model: Model, metric: str, propose: Propose, budget: Budget
) -> Choice:
    """Search on `problem`. The result must then beat the baseline on the folds of `refolded`."""
    # Accuracy moves in jumps of whole rows, so a search on it would mostly fit noise.
    smooth = metric == "accuracy" and hasattr(model.make(problem.task), "predict_proba")
    search_metric = BRIER if smooth else metric
    scorer = GuardedScorer(
        CrossValidation(problem, model, search_metric), problem, budget.fit_seconds
    )
    validator = GuardedScorer(
        CrossValidation(refolded, model, metric), refolded, budget.fit_seconds
    )
    case = Case(problem, model, scorer)
    try:
        bench = Workbench(case, len(problem.names))
        baseline_score = validator.score(case.baseline)
    except FitError as error:
        raise ConfigError(
            f"The baseline cannot be scored with estimator={model.name}, metric={metric}: {error}."
        ) from None
    perfect = 0.0 if search_metric.startswith("neg_") else 1.0
    trials, stop_reason = search(bench, propose, budget.fits, budget.max_seconds, perfect)
    try:
        score = validator.score(bench.plan)
    except FitError:
        score = baseline_score
    improved = score > baseline_score
    report = {
        "improved": improved,
        "validation_score": max(score, baseline_score),
        "baseline_validation_score": baseline_score,
        "fits": len(trials),
        "stop_reason": stop_reason,
        "search_metric": search_metric,
        "trials": trials,
    }
    return Choice(bench.plan if improved else case.baseline, case.baseline, report)
