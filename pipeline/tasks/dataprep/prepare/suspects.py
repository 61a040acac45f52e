"""Copies of the target, which are left out, and what else may flatter a score."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pipeline.tasks.dataprep.loading import Dataset
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import fitting
from pipeline.tasks.tables.table import DataError

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|key|index)$)|[a-z]I[dD]$")
_ID_SHARE = 0.9  # of the cells that differ from all others
_LEAK_SKILL = 0.9  # the share of a constant predictor's error that one column removes
_COPY_SKILL, _COPY_CORRELATION = 0.97, 0.999
_REPEATED_SHARE = 0.05
_LEAVES, _MOST_ROWS = 100, 3000


def without_copies(dataset: Dataset) -> Dataset:
    """Judged on the training rows."""
    target = dataset.target.to_numpy()[dataset.train]
    copies = [
        name
        for name, column in dataset.features.iloc[dataset.train].items()
        if name not in dataset.source.keep and _is_copy(column, target, dataset.task)
    ]
    notes = [
        f"The column {name!r} is left out: it gives the target away by itself. If it is known "
        "before the target is, add it to keep=[...]."
        for name in copies
    ]
    if len(copies) == dataset.features.shape[1]:
        raise DataError(f"{dataset.source.path} has no feature left. {notes[0]}")
    features = dataset.features.drop(columns=copies)
    return replace(dataset, features=features, notes=[*dataset.notes, *notes])


def _is_copy(column: pd.Series, target: np.ndarray, task: str) -> bool:
    """In other words or units, or with gaps."""
    known = column.notna().to_numpy()
    if task == "classification":
        enough = _LEAK_SKILL if column.nunique() <= len(set(target)) else _COPY_SKILL
        if 0.5 < known.mean() < 1 and _skill(column[known], target[known], task) > enough:
            return True
        return _skill(column, target, task) > enough
    if column.dtype.kind != "f" or known.mean() < 0.5:
        return False
    values = pd.Series(target, column.index)
    same, *neighbours = ((column == values.shift(rows)).mean() for rows in (0, 1, -1))
    if max(neighbours) > max(same, 0.5):  # a lag, which follows a slow series as closely
        return False
    with fitting():
        return abs(column.corr(values, "spearman")) > _COPY_CORRELATION


def suspect_columns(problem: Problem) -> Iterator[str]:
    for name, column in problem.features.items():
        advice = "To leave it out, add it to ignore=[...]."
        if _skill(column, problem.target, problem.task) > _LEAK_SKILL:
            yield (
                f"The column {name!r} may leak the target: it predicts nearly every row by "
                f"itself. Is it known before the target is? {advice}"
            )
        elif _is_id_like(str(name), column.dropna()):
            yield f"The column {name!r} looks like an id: nearly every row differs. {advice}"


def repeated_rows(dataset: Dataset) -> Iterator[str]:
    """The one check that reads test rows. It changes nothing."""
    rows = pd.util.hash_pandas_object(pd.concat([dataset.features, dataset.target], axis=1), False)
    share = rows.iloc[dataset.test].isin(rows.iloc[dataset.train]).mean()
    if share > _REPEATED_SHARE:
        yield (
            f"{share:.0%} of the test rows repeat a training row. If they are copies, the test "
            "score is too high: remove them, or split with group=COLUMN."
        )


def _is_id_like(name: str, values: pd.Series) -> bool:
    if len(values) < 20 or values.nunique() < _ID_SHARE * len(values):
        return False
    if values.dtype.kind != "f":  # dates and sentences seldom repeat either
        return bool(values.str.contains(r"^\d{4}-\d\d-\d\d|\s\S+\s").mean() < 0.5)
    low, middle, high = values.quantile([0.3, 0.5, 0.7])
    counted = high - low < len(values) or high - low < 0.05 * middle  # unlike measured amounts
    return not (values % 1).any() and bool(counted or _ID_NAME.search(name))


def _skill(column: pd.Series, target: np.ndarray, task: str) -> float:
    """Cross-validated, for a small tree on this column alone."""
    every = slice(None, None, -(-len(target) // _MOST_ROWS))
    column, target = column.iloc[every], target[every]
    numeric = column.dtype.kind == "f"
    values = (column.rank().fillna(0) if numeric else column.factorize()[0]).astype(float)
    inputs, folds = np.asarray(values)[:, None], KFold(3, shuffle=True, random_state=0)
    options = {"max_leaf_nodes": _LEAVES, "random_state": 0}
    with fitting():
        if task == "regression":
            guesses = cross_val_predict(DecisionTreeRegressor(**options), inputs, target, cv=folds)
            error, constant = np.mean((guesses - target) ** 2), target.var()
        else:
            codes = pd.factorize(target)[0]
            guesses = cross_val_predict(DecisionTreeClassifier(**options), inputs, codes, cv=folds)
            error, constant = np.mean(guesses != codes), 1 - np.bincount(codes).max() / len(codes)
    return 1 - error / constant if constant else 0.0
