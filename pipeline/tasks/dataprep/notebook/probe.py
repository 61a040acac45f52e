"""Runs in the notebook's own interpreter: notes each fit and score, and cross-validates there.

That interpreter has no Paceline, and may be as old as Python 3.8 with scikit-learn 1.0.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import json
import random
import sys
import time
import warnings
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

_MOST_ROWS = 10_000
_METRICS = (
    *("accuracy_score", "balanced_accuracy_score", "f1_score", "precision_score", "recall_score"),
    *("roc_auc_score", "log_loss", "r2_score", "mean_squared_error", "root_mean_squared_error"),
    *("mean_absolute_error", "mean_absolute_percentage_error", "mean_squared_log_error"),
)
_SUMMARIES = ("classification_report", "confusion_matrix")  # noted as an accuracy

_SITES: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()  # by estimator
_MODELS: dict[tuple[int, str], dict[str, Any]] = {}  # by site and class
_TRANSFORMS: dict[tuple[str, str, int], None] = {}  # an ordered set of cell, class and rows
_PREDICTIONS: collections.deque = collections.deque(maxlen=50)
_STATE: dict[str, Any] = {"cell": None, "inside": set()}
_ACCURACY = metrics.accuracy_score


def start(names: dict[str, Any], file: str) -> None:
    """With seeds, so that both runs get the same rows from a split that has none."""
    np.random.seed(0)
    random.seed(0)
    names["__file__"], sys.argv, _STATE["names"] = file, [file], names
    for name in (*_METRICS, *_SUMMARIES):
        if hasattr(metrics, name):
            setattr(metrics, name, _watched_metric(getattr(metrics, name)))


def enter(cell: str) -> None:
    _STATE["cell"] = cell


def made(site: int, value: Any) -> Any:
    """Copies that scikit-learn makes for itself have no site, so their fits are passed over."""
    if issubclass(type(value), BaseEstimator) and not isinstance(value, Pipeline):
        with contextlib.suppress(TypeError):  # it cannot be hashed
            _SITES.setdefault(value, site)
            for name, note in _NOTES.items():
                method = inspect.getattr_static(type(value), name, None)
                if method is not None and not isinstance(method, _Watched):
                    setattr(type(value), name, _Watched(method, note))
    return value


class _Watched:
    """On the class, so that a pickled model holds nothing of ours."""

    def __init__(self, method: Any, note: Any) -> None:
        self.method, self.note = method, note

    def __get__(self, model: Any, owner: Any = None) -> Any:
        bound = self.method.__get__(model, owner)
        if model is None or id(model) in _STATE["inside"] or model not in _SITES:
            return bound

        @functools.wraps(bound)
        def call(*args: Any, **kwargs: Any) -> Any:
            _STATE["inside"].add(id(model))
            try:
                started = time.monotonic()
                result = bound(*args, **kwargs)
                with contextlib.suppress(Exception):  # watching must never break a cell
                    given = dict(zip("Xy", args), **kwargs)
                    self.note(model, given["X"], given.get("y"), result, time.monotonic() - started)
                return result
            finally:
                _STATE["inside"].discard(id(model))

        return call


def _key(model: Any) -> tuple[int, str]:
    return _SITES[model], type(model).__name__


def _numbers(inputs: Any) -> np.ndarray | None:
    with contextlib.suppress(TypeError, ValueError):
        return np.array(inputs, float)
    return None


def _note_fit(model: Any, inputs: Any, target: Any, result: Any, seconds: float) -> None:
    rows = np.shape(inputs)[0]
    if not (is_classifier(model) or is_regressor(model)):
        rows = np.shape(result[0])[0] if isinstance(result, tuple) else rows  # it resamples
        _TRANSFORMS[_STATE["cell"], type(model).__name__, rows] = None
        return
    known = _MODELS.get(_key(model), {"most_rows": rows, "widths": set()})
    known["widths"].add(np.shape(inputs)[1:])
    if rows <= known["most_rows"]:  # more rows mean a last fit on everything, test rows included
        is_search = hasattr(model, "cv_results_")
        plain = getattr(model, "best_estimator_", model.estimator) if is_search else model
        grid = next((n for n in ("param_grid", "param_distributions") if hasattr(model, n)), None)
        _MODELS[_key(model)] = {
            **known,
            "model": clone(plain),
            "grid": [grid, isinstance(getattr(model, grid), dict)] if grid else None,
            "inputs": _numbers(inputs),
            "columns": [str(name) for name in getattr(inputs, "columns", [])],
            "target": np.array(target),
            "seconds": getattr(model, "refit_time_", seconds),
            "scores": {},
            "scored_rows": set(),
        }


def _note_prediction(model: Any, inputs: Any, _: Any, result: Any, seconds: float) -> None:
    _PREDICTIONS.appendleft((_key(model), _rows_seen(model, inputs), result))


def _note_score(model: Any, inputs: Any, _: Any, result: Any, seconds: float) -> None:
    _keep_score(_key(model), "score", _rows_seen(model, inputs), result)


def _rows_seen(model: Any, inputs: Any) -> bool:
    known = _MODELS[_key(model)]
    known["scored_rows"].add(np.shape(inputs)[0])
    numbers, fitted = _numbers(inputs), known["inputs"]
    return numbers is not None and np.array_equal(numbers, fitted, equal_nan=True)


def _keep_score(key: tuple[int, str], metric: str, on_training_rows: bool, value: Any) -> None:
    _MODELS[key]["scores"].setdefault((_STATE["cell"], metric, on_training_rows), float(value))


_NOTES = {
    **dict.fromkeys(("fit", "fit_transform", "fit_resample"), _note_fit),
    **dict.fromkeys(("predict", "predict_proba", "decision_function"), _note_prediction),
    "score": _note_score,
}


def _watched_metric(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        with contextlib.suppress(Exception):
            arrays = [*args, *(kwargs[name] for name in kwargs if name.startswith("y_"))][:2]
            # A view counts too, as in predict_proba(X)[:, 1].
            key, seen, _ = next(
                entry
                for entry in _PREDICTIONS
                if any(isinstance(a, np.ndarray) and np.shares_memory(a, entry[2]) for a in arrays)
            )
            if function.__name__ in _SUMMARIES:
                _keep_score(key, "accuracy_score", seen, _ACCURACY(*arrays))
            else:
                _keep_score(key, function.__name__, seen, result)
        return result

    call.__module__ = metrics.__name__  # where pickle will look for it
    return call


def answer(file: str, function: str, arguments: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Path(file).write_text(json.dumps(globals()[function](**json.loads(arguments))))


def transforms() -> list[tuple[str, str, int]]:
    return list(_TRANSFORMS)


def models() -> list[dict[str, Any]]:
    found = []
    for (site, name), known in _MODELS.items():
        model, inputs, target = known["model"], known["inputs"], known["target"]
        usable = inputs is not None and inputs.ndim == 2 and target.size == len(inputs)
        facts = {
            "site": site,
            "name": name,
            "text": " ".join(repr(model).split()),
            "module": type(model).__module__,
            "task": "classification" if is_classifier(model) else "regression",
            "has_probabilities": hasattr(model, "predict_proba"),
            "rows": len(target),
            "width": inputs.shape[1] if usable else None,
            "one_width": len(known["widths"]) == 1,
            "scores": [[*key, value] for key, value in known["scores"].items()],
            "scored_rows": sorted(known["scored_rows"]),
        }
        found.append({**facts, "grid": known["grid"], "seconds": known["seconds"]})
    return found


def _training_rows(site: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    known = _MODELS[site, name]
    rows = np.sort(np.random.RandomState(0).permutation(len(known["inputs"]))[:_MOST_ROWS])
    return known["inputs"][rows], known["target"].ravel()[rows]


def table(site: int, name: str) -> dict[str, Any]:
    inputs, target = _training_rows(site, name)
    known = _MODELS[site, name]
    if is_classifier(known["model"]):
        target = np.unique(target, return_inverse=True)[1]
    names = known["columns"] or [_name_of(column) for column in inputs.T]
    return {"inputs": inputs.tolist(), "target": target.astype(float).tolist(), "names": names}


def _name_of(column: np.ndarray) -> str | None:
    """Of an array's column, if just one name among the notebook's frames has such values."""
    values, names = set(column[~np.isnan(column)]), set()
    for frame in list(_STATE["names"].values()):
        if type(frame).__name__ == "DataFrame" and hasattr(frame, "select_dtypes"):
            for name, other in frame.select_dtypes("number").items():
                if other.nunique() <= 2 * len(values) and values <= set(other):
                    names.add(str(name))
    return names.pop() if len(names) == 1 and len(values) > 2 else None


def cross_validate(
    site: int, name: str, code: str, metric: str, folds: int, seeds: list[int]
) -> list[float]:
    """`code` is ours, and defines `prepared`."""
    inputs, target = _training_rows(site, name)
    model, defined, scores = clone(_MODELS[site, name]["model"]), {}, []  # type: ignore[var-annotated]
    unset = [key for key, value in model.get_params().items() if value is None]
    model.set_params(**{key: 0 for key in unset if key.endswith("random_state")})
    exec(code, defined)
    for seed in seeds:
        parts = np.random.RandomState(seed).permutation(len(target)) % folds
        for held in (parts == part for part in range(folds)):
            fitted = defined["prepared"](clone(model)).fit(inputs[~held], target[~held])
            if metric == "neg_brier_score":  # scikit-learn's needs every class in each fold
                truth = target[held, None] == fitted.classes_
                scores.append(-((fitted.predict_proba(inputs[held]) - truth) ** 2).sum(1).mean())
            else:
                scores.append(metrics.get_scorer(metric)(fitted, inputs[held], target[held]))
    return [float(score) for score in scores]
