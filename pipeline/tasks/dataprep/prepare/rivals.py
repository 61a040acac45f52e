"""What a user could do instead of preparing the table: tune the model, or use boosted trees."""

import contextlib
from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from pipeline.tasks.dataprep.building import preparation
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.loading import Dataset
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import FitError, fitting, metric_function, require_finite

_GRIDS: dict[str, list[Any]] = {  # the first of these settings that the model has is tuned
    "C": [0.01, 0.1, 1, 10, 100],
    "n_neighbors": [3, 5, 10, 20, 40],
    "max_leaf_nodes": [4, 15, 40],
    "alpha": [0.01, 0.1, 1, 10, 100],
}


def rival_scores(
    dataset: Dataset, problem: Problem, model: Model, baseline: Plan, metric: str
) -> dict[str, Any]:
    """For the report. A score is None if that fails, or if the model has none of our settings."""
    made, tuned, setting = model.make(dataset.task), None, None
    if name := next((name for name in _GRIDS if name in made.get_params(deep=False)), None):
        pipeline = make_pipeline(preparation(baseline, problem), made)
        key = f"{pipeline.steps[-1][0]}__{name}"
        scorer = metric_function(metric)
        grid = GridSearchCV(
            pipeline, {key: _GRIDS[name]}, scoring=scorer, cv=problem.folds, refit=False
        )
        with contextlib.suppress(FitError):
            with fitting():
                best = grid.fit(problem.features, problem.target).best_params_
            tuned, setting = (
                _test_score(pipeline.set_params(**best), dataset, metric),
                {name: best[key]},
            )
    texts = [name for name, is_text in zip(problem.names, problem.is_text, strict=True) if is_text]
    labels = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    regression = dataset.task == "regression"
    trees = make_pipeline(
        make_column_transformer((labels, texts), remainder="passthrough"),
        (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
            random_state=0
        ),
    )
    return {
        "tuned_baseline_test_score": tuned,
        "tuned_baseline_setting": setting,
        "boosted_trees_test_score": _test_score(trees, dataset, metric),
    }


def _test_score(pipeline: Any, dataset: Dataset, metric: str) -> float | None:
    features, target, test = dataset.features, dataset.target.to_numpy(), dataset.test
    with contextlib.suppress(FitError), fitting():
        pipeline.fit(features.iloc[dataset.train], target[dataset.train])
        score = metric_function(metric)(pipeline, features.iloc[test], target[test])
        return float(require_finite(score, metric))
    return None
