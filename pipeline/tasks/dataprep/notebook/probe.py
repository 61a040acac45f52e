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
import warnings
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import metrics
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from . import splitting

_MOST_ROWS, _MOST_COLUMNS = 10_000, 1000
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
    splitting.watch_splitters()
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
                result = bound(*args, **kwargs)
                with contextlib.suppress(Exception):  # watching must never break a cell
                    given = dict(zip("Xy", args), **kwargs)
                    self.note(model, given.get("X"), given.get("y"), result)
                return result
            finally:
                _STATE["inside"].discard(id(model))

        return call


def _key(model: Any) -> tuple[int, str]:
    return _SITES[model], type(model).__name__


def _sample(rows: int) -> np.ndarray:
    return np.sort(np.random.RandomState(0).permutation(rows)[:_MOST_ROWS])


def _numbers(inputs: Any) -> np.ndarray | None:
    """Of the rows in the sample."""
    with contextlib.suppress(TypeError, ValueError):
        _, width = np.shape(inputs)
        rows = _sample(np.shape(inputs)[0])
        if not sparse.issparse(inputs):
            return np.asarray(inputs, float)[rows]
        return inputs.tocsr()[rows].toarray() if width <= _MOST_COLUMNS else None
    return None


def _fingerprint(inputs: Any) -> tuple[int, str]:
    head = inputs.tocsr()[:20].toarray() if sparse.issparse(inputs) else inputs[:20]
    return np.shape(inputs)[0], repr(np.asarray(head).tolist())


def _note_fit(model: Any, inputs: Any, target: Any, result: Any) -> None:
    rows = np.shape(inputs)[0]
    if not (is_classifier(model) or is_regressor(model)):
        rows = np.shape(result[0])[0] if isinstance(result, tuple) else rows  # it resamples
        _TRANSFORMS[_STATE["cell"], type(model).__name__, rows] = None
        return
    known = _MODELS.get(_key(model), {"rows": rows, "widths": set()})
    known["widths"].add(np.shape(inputs)[1:])
    if rows > known["rows"]:  # a last fit on everything, test rows included
        return
    plain, grid, features = model, None, inputs
    if hasattr(model, "cv_results_"):
        plain = getattr(model, "best_estimator_", model.estimator)
        name = "param_grid" if hasattr(model, "param_grid") else "param_distributions"
        grid = [name, isinstance(getattr(model, name), dict)]
    in_pipeline = isinstance(plain, Pipeline)
    if in_pipeline:
        if len(plain) > 1:
            features = clone(plain[:-1]).fit_transform(inputs, target)
        if not all(key.startswith(plain.steps[-1][0]) for key in model.best_params_):
            known["widths"].add(None)  # other settings may give other columns
        plain = plain[-1]
    _MODELS[_key(model)] = {
        **known,
        "rows": rows,
        "model": clone(plain),
        "grid": grid,
        "in_pipeline": in_pipeline,
        "is_sparse": sparse.issparse(features),
        "inputs": _numbers(features),
        "fingerprint": _fingerprint(inputs),
        "columns": [str(name) for name in getattr(features, "columns", [])],
        "target": np.array(target),
        "origin": splitting.Origin(inputs, target, _STATE["names"]),
        "scores": {},
        "held_out": set(),  # the sizes of the other tables that it predicted
        "unscored": set(),  # those of them that got no score
        "saved": False,
    }


def _note_prediction(model: Any, inputs: Any, _: Any, result: Any) -> None:
    _PREDICTIONS.appendleft((_key(model), _held_out(model, inputs), result))


def _note_score(model: Any, inputs: Any, _: Any, result: Any) -> None:
    _keep_score(_key(model), "score", _held_out(model, inputs), result)


def _note_saving(model: Any, *_: object) -> None:
    _MODELS[_key(model)]["saved"] = True


def _held_out(model: Any, inputs: Any) -> int:
    """The number of rows, or 0 for those that it was fitted on."""
    known, rows = _MODELS[_key(model)], np.shape(inputs)[0]
    if _fingerprint(inputs) == known["fingerprint"]:
        return 0
    known["unscored"] |= {rows} - known["held_out"]
    known["held_out"].add(rows)
    return rows


def _keep_score(key: tuple[int, str], metric: str, held_out: int, value: Any) -> None:
    _MODELS[key]["scores"].setdefault((_STATE["cell"], metric, not held_out), float(value))
    _MODELS[key]["unscored"].discard(held_out)


_NOTES = {
    **dict.fromkeys(("fit", "fit_transform", "fit_resample"), _note_fit),
    **dict.fromkeys(("predict", "predict_proba", "decision_function"), _note_prediction),
    "score": _note_score,
    "__getstate__": _note_saving,
}


def _watched_metric(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        with contextlib.suppress(Exception):
            arrays = [*args, *(kwargs[name] for name in kwargs if name.startswith("y_"))][:2]
            # A view counts too, as in predict_proba(X)[:, 1].
            key, held_out, _ = next(
                entry
                for entry in _PREDICTIONS
                if any(isinstance(a, np.ndarray) and np.shares_memory(a, entry[2]) for a in arrays)
            )
            if function.__name__ in _SUMMARIES:
                _keep_score(key, "accuracy_score", held_out, _ACCURACY(*arrays))
            else:
                _keep_score(key, function.__name__, held_out, result)
        return result

    call.__module__ = metrics.__name__  # where pickle will look for it
    return call


def answer(file: str, function: str) -> None:
    arguments = json.loads(Path(file).read_text())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Path(file).write_text(json.dumps(globals()[function](**arguments)))


def transforms() -> list[tuple[str, str, int]]:
    return list(_TRANSFORMS)


def models() -> list[dict[str, Any]]:
    found = []
    for (site, name), known in _MODELS.items():
        model, inputs, target = known["model"], known["inputs"], known["target"]
        usable = inputs is not None and target.size == known["rows"]
        facts = {
            "site": site,
            "name": name,
            "text": " ".join(repr(model).split()),
            "module": type(model).__module__,
            "task": "classification" if is_classifier(model) else "regression",
            "has_probabilities": hasattr(model, "predict_proba"),
            "width": inputs.shape[1] if usable else None,
            "one_width": len(known["widths"]) == 1,
            "scores": [[*key, value] for key, value in known["scores"].items()],
            "held_out": sorted(known["held_out"]),
            "is_final": known["saved"] or bool(known["unscored"]),
        }
        facts.update({key: known[key] for key in ("rows", "grid", "in_pipeline", "is_sparse")})
        found.append(facts)
    return found


def _training_rows(site: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    known = _MODELS[site, name]
    return known["inputs"], known["target"].ravel()[_sample(known["rows"])]


def table(site: int, name: str) -> dict[str, Any]:
    inputs, target = _training_rows(site, name)
    known = _MODELS[site, name]
    if is_classifier(known["model"]):
        target = np.unique(target, return_inverse=True)[1]
    kind, keys = known["origin"].split(known["held_out"])
    return {
        "inputs": inputs.tolist(),
        "target": target.astype(float).tolist(),
        "names": known["columns"] or [_name_of(column) for column in inputs.T],
        "split": kind,
        "keys": np.unique(keys[_sample(known["rows"])], return_inverse=True)[1].tolist(),
    }


def _name_of(column: np.ndarray) -> str | None:
    """Of an array's column, if just one name among the notebook's frames has such values."""
    values, names = set(column[~np.isnan(column)]), set()
    for frame in list(_STATE["names"].values()):
        if type(frame).__name__ == "DataFrame" and hasattr(frame, "select_dtypes"):
            for name, other in frame.select_dtypes("number").items():
                if other.nunique() <= 2 * len(values) and values <= set(other):
                    names.add(str(name))
    return names.pop() if len(names) == 1 and len(values) > 2 else None


def cross_validate(site: int, name: str, code: str, metric: str, folds: list) -> list[float]:
    """`code` is ours, and defines `prepared`."""
    inputs, target = _training_rows(site, name)
    model, defined, scores = clone(_MODELS[site, name]["model"]), {}, []  # type: ignore[var-annotated]
    unset = [key for key, value in model.get_params().items() if value is None]
    model.set_params(**{key: 0 for key in unset if key.endswith("random_state")})
    exec(code, defined)
    for rows, held in folds:
        fitted = defined["prepared"](clone(model)).fit(inputs[rows], target[rows])
        if metric == "neg_brier_score":  # scikit-learn's needs every class in each fold
            truth = target[held, None] == fitted.classes_
            scores.append(-((fitted.predict_proba(inputs[held]) - truth) ** 2).sum(1).mean())
        else:
            scores.append(metrics.get_scorer(metric)(fitted, inputs[held], target[held]))
    return [float(score) for score in scores]
