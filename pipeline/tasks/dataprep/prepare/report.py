"""Scoring the chosen plan on the test rows, once, and the files that record it."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from pipeline.tasks.dataprep.building import kept_rows, preparation
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.loading import Dataset
from pipeline.tasks.dataprep.operators import BY_NAME, TableOperator
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.prepare.choosing import Choice
from pipeline.tasks.dataprep.prepare.rivals import rival_scores
from pipeline.tasks.dataprep.prepare.script import TEST_FILE, TRAIN_FILE, script_and_notebook
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import FitError, fitting, metric_function, require_finite
from pipeline.tasks.tables.writing import csv_bytes

_BASELINE = "gaps with the mean or the commonest label, one-hot encode text and standardise numbers"
FILE_NAMES = (
    *("steps.txt", "prepare.py", "prepare.ipynb", "prepared.csv"),
    *(TRAIN_FILE, TEST_FILE, "report.json"),
)


def conclude(
    dataset: Dataset, problem: Problem, model: Model, metric: str, choice: Choice, facts: dict
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The report, and the contents of `FILE_NAMES`. `facts` go into the report too."""
    plan, target = choice.plan, str(dataset.target.name)
    score = baseline_score = None
    files, failure = {}, {}
    try:
        score = _test(dataset, problem, model, metric, plan)
        files["prepared.csv"] = csv_bytes(_prepared(dataset, problem, plan))
        same = plan == choice.baseline
        baseline_score = score if same else _test(dataset, problem, model, metric, choice.baseline)
    except FitError as error:  # the search's result is still worth having
        failure = {"test_error": str(error)}
    report = {
        "table": dataset.source.path.name,
        "encoding": dataset.encoding,
        "target": target,
        "task": dataset.task,
        "estimator": model.name,
        "metric": metric,
        "test_score": score,
        "baseline_test_score": baseline_score,
        **rival_scores(dataset, problem, model, choice.baseline, metric),
        "steps": [step.to_plain(problem) for step in plan.steps],
        "split": dataset.splitter.kind,
        "train_row_count": len(dataset.train),
        "warnings": dataset.notes,
        **failure,
        **facts,
        **choice.report,
        "test_rows": dataset.features.index[dataset.test].tolist(),
    }
    steps = _steps_in_words(plan, problem)
    table = pd.concat([dataset.features, dataset.target], axis=1)
    script, notebook = script_and_notebook(plan, problem, model, metric, target, steps)
    return report, files | {
        "steps.txt": _summary(report, steps).encode(),
        "prepare.py": script,
        "prepare.ipynb": notebook,
        TRAIN_FILE: table.iloc[dataset.train].to_parquet(index=False),
        TEST_FILE: table.iloc[dataset.test].to_parquet(index=False),
        "report.json": json.dumps(report, indent=2).encode() + b"\n",
    }


def _fitted_rows(dataset: Dataset, problem: Problem, plan: Plan) -> np.ndarray:
    whole = replace(problem, features=dataset.features, target=dataset.target.to_numpy())
    return kept_rows(plan, whole, dataset.train)


def _test(dataset: Dataset, problem: Problem, model: Model, metric: str, plan: Plan) -> float:
    """Fits and scores exactly as the generated script does."""
    features, target = dataset.features, dataset.target.to_numpy()
    rows = _fitted_rows(dataset, problem, plan)
    pipeline = make_pipeline(preparation(plan, problem), model.make(dataset.task))
    with fitting():
        pipeline.fit(features.iloc[rows], target[rows])
        score = metric_function(metric)(pipeline, features.iloc[dataset.test], target[dataset.test])
    return float(require_finite(score, metric))


def _prepared(dataset: Dataset, problem: Problem, plan: Plan) -> pd.DataFrame:
    """Every row, as the model gets it, with its target and its side of the split."""
    fitted, rows = preparation(plan, problem), _fitted_rows(dataset, problem, plan)
    with fitting():
        # Only this is cross-fitted: `transform` would encode each row with its own target.
        learned = fitted.fit_transform(dataset.features.iloc[rows], dataset.target.to_numpy()[rows])
        frame = fitted.transform(dataset.features)
        if not isinstance(frame, pd.DataFrame):
            frame[rows] = learned
            branches = [f"{name}__" for name, _, _ in fitted[0].transformers]
            names = pd.Series(fitted.get_feature_names_out())
            names = names.str.replace(r"^(features|products|similarities)__", "", regex=True)
            frame = pd.DataFrame(
                frame, columns=names.str.replace("|".join(branches), "", regex=True)
            )
    name = "split"
    while name in (*frame.columns, dataset.target.name):
        name += "_"
    split = pd.Series("train", range(len(frame)), name=name)
    split.iloc[dataset.test] = "test"
    parts = [frame.reset_index(drop=True), dataset.target.reset_index(drop=True), split]
    return pd.concat(parts, axis=1)


def _steps_in_words(plan: Plan, problem: Problem) -> list[str]:
    """In the order in which they run, which need not be the order in which they were found."""
    first = [step for step in plan.steps if not isinstance(BY_NAME[step.operator], TableOperator)]
    lines = [step.in_words(problem) for step in first]
    if plan.own_preparation:
        lines.append("Hand the table to your own pipeline.")
    else:
        lines.append(f"{'Wherever it is still needed, fill' if first else 'Fill'} {_BASELINE}.")
    lines += [step.in_words(problem) for step in plan.steps if step not in first]
    return [f"{number}. {line}" for number, line in enumerate(lines, start=1)]


def _summary(report: dict[str, Any], steps: list[str]) -> str:
    verdict = f"These steps beat the baseline in validation, after {report['fits']} fits:"
    if not report["improved"]:
        verdict = f"Validation showed no gain in {report['fits']} fits, so this is the baseline:"
    scores = []
    for key in ("validation", "test"):
        pair = report[f"{key}_score"], report[f"baseline_{key}_score"]
        cells = [f"{'failed':>12}" if score is None else f"{score:>12.4f}" for score in pair]
        rivals = (report.get(f"{name}_{key}_score") for name in ("tuned_baseline", "boosted_trees"))
        cells += [f"{'-':>16}" if score is None else f"{score:>16.4f}" for score in rivals]
        scores.append(f"{key.capitalize():<12}{''.join(cells)}")
    encoding = f", as {report['encoding']} text" if report["encoding"] else ""
    lines = [
        f"Read {report['table']}{encoding}.",
        f"{report['task'].capitalize()} of {report['target']!r}, estimator={report['estimator']}.",
        verdict,
        "",
        *steps,
        "",
        f"{'':<12}{'Prepared':>12}{'Baseline':>12}{'Tuned baseline':>16}{'Boosted trees':>16}",
        *scores,
        "",
        f"The score is {report['metric']}. Validation reuses the {report['train_row_count']:,} "
        "training rows, so it flatters the steps.",
        f"The {len(report['test_rows']):,} test rows had no part in the search.",
        *report["warnings"],
    ]
    return "\n".join(lines) + "\n"
