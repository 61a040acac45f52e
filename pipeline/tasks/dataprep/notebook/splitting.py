"""A part of the probe: how the notebook kept a model's training rows apart from its others."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import TYPE_CHECKING, Callable, Iterator

import numpy as np
from sklearn import model_selection

if TYPE_CHECKING:
    import pandas as pd

_KINDS = {
    "random": ("ShuffleSplit", "StratifiedShuffleSplit"),  # train_test_split uses these
    "time": ("TimeSeriesSplit",),
    "group": ("GroupKFold", "GroupShuffleSplit", "StratifiedGroupKFold", "LeaveOneGroupOut"),
}
_MIN_KEYS, _MAX_CLASSES = 5, 20
_SPLITS: dict[int, tuple[str, np.ndarray]] = {}  # a kind and each row's key, by the number of rows


def watch_splitters() -> None:
    for kind, names in _KINDS.items():
        for name in names:
            splitter = getattr(model_selection, name)
            splitter.split = _watched(splitter.split, kind)


def _watched(split: Callable, kind: str) -> Callable:
    @functools.wraps(split)
    def call(self: object, X: np.ndarray, y: object = None, groups: object = None) -> Iterator:
        for train, test in split(self, X, y, groups):
            rows = X.shape[0] if hasattr(X, "shape") else len(X)
            keys = np.ravel(np.asarray(groups)) if kind == "group" else np.arange(rows)
            _SPLITS[len(train)] = kind, keys[train]
            if kind != "random":  # it also holds for a last fit on all the rows
                _SPLITS[len(keys)] = kind, keys
            yield train, test

    return call


class Origin:
    """Where the rows of one fit came from. `names` are the notebook's globals."""

    def __init__(self, inputs: object, target: np.ndarray, names: dict[str, object]) -> None:
        self._target = np.ravel(np.array(target))
        self._watched = _SPLITS.get(len(self._target))
        self._frames = _frames_in_scope(names)
        labelled = [given for given in (inputs, target) if hasattr(given, "iloc")]
        self._index = labelled[0].index if labelled else None  # type: ignore[attr-defined]

    def split(self, held_out: set[int]) -> tuple[str, np.ndarray]:
        """The kind and each row's key. `held_out` has the sizes of other tables it predicted."""
        rows = np.arange(len(self._target))
        if watched := self._watched or _SPLITS.get(len(rows)):
            return watched
        if (index := self._labels()) is not None:
            if index.dtype.kind == "M":
                return "time", np.asarray(index)
            for frame in self._frames:
                with contextlib.suppress(KeyError, TypeError, ValueError):  # it is unrelated
                    if found := _dividing_column(frame.loc[index], frame.drop(index), held_out):
                        return found
        changes = (self._target[1:] != self._target[:-1]).sum()
        sorted_by_class = changes < len(set(self._target)) < _MAX_CLASSES
        return ("time" if held_out and not sorted_by_class else "random"), rows

    def _labels(self) -> pd.Index | None:
        """For arrays, those of the frame that holds their target."""
        if self._index is not None:
            return self._index
        for frame in self._frames:
            if any(np.array_equal(column, self._target) for _, column in frame.items()):
                return frame.index
        return None


def _frames_in_scope(names: dict[str, object]) -> list[pd.DataFrame]:
    values, caller = list(names.values()), inspect.currentframe()
    while caller:
        if caller.f_globals is names:
            values += caller.f_locals.values()
        caller = caller.f_back
    return list({id(x): x for x in values if type(x).__name__ == "DataFrame"}.values())


def _dividing_column(
    train: pd.DataFrame, rest: pd.DataFrame, held_out: set[int]
) -> tuple[str, np.ndarray] | None:
    """One in which the other rows come later, or belong to other groups. The coarsest wins."""
    if rest.empty or not train.index.is_unique:
        return None
    if len(rest) not in {*held_out, sum(held_out)}:  # they may only be outliers that were dropped
        train = train.select_dtypes(["datetime", "datetimetz"])
    counts = train.nunique().sort_values(kind="stable")
    for name in counts.index[counts >= _MIN_KEYS]:
        own, others = train[name], rest[name]
        if own.dtype.kind not in "iufM":
            own, others = own.map(str).astype(str), others.map(str).astype(str)
        if own.max() <= others.min():
            return "time", np.asarray(own)
        if counts[name] < 0.75 * len(own) and not others.isin(own).any():
            return "group", np.asarray(own)
    return None
