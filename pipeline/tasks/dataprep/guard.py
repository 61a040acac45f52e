"""A cache and a time limit around any scorer."""

import itertools
import sys
from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache

from pipeline.errors import ConfigError
from pipeline.system.processes import Child, ChildDiedError
from pipeline.tasks.dataprep.plan import Plan
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import FitError, Scorer

_NUMBERS = itertools.count()
_RESULTS: LRUCache[Hashable, np.ndarray | str] = LRUCache(20_000)  # scores, or why there are none


class GuardedScorer(Scorer):
    def __init__(self, scorer: Scorer, problem: Problem, seconds: float | None) -> None:
        """With `seconds=None`, there is no limit and no other process."""
        if seconds is not None and sys.platform == "win32":
            raise ConfigError("A time limit on fits needs Linux, macOS or WSL: fit_seconds=null.")
        self._scorer, self._problem, self._seconds = scorer, problem, seconds
        self._number = next(_NUMBERS)

    def fold_scores(self, plan: Plan) -> np.ndarray:
        key = self._number, plan.key(self._problem)
        if key not in _RESULTS:
            try:
                if self._seconds is None:
                    _RESULTS[key] = self._scorer.fold_scores(plan)
                else:
                    _RESULTS[key] = FITTER.score(self._number, self._scorer, plan, self._seconds)
            except FitError as error:
                _RESULTS[key] = str(error)
        if isinstance(result := _RESULTS[key], str):
            raise FitError(result)
        return result


class _Fitter:
    """One child for all the scorers of this process. Only a kill stops a fit in compiled code."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._sent: set[int] = set()

    def score(self, number: int, scorer: Scorer, plan: Plan, seconds: float) -> np.ndarray:
        try:
            if self._child is None:
                self._child = Child("The process that fits models", _FitWorker)
                self._child.receive()
            if number not in self._sent:
                self._child.call("adopt", number, scorer)
                self._sent.add(number)
            self._child.send("score", number, plan)
            if self._child.ready(seconds):
                return self._child.receive()
            cause = f"it took more than {seconds:g} s (fit_seconds)"
        except ChildDiedError as death:
            cause = f"its process {death.cause}"
        except KeyboardInterrupt:  # otherwise the next call would read this one's result
            self.close()
            raise
        self.close()
        raise FitError(cause)

    def close(self) -> None:
        """The next score starts another child."""
        if self._child is not None:
            self._child.close()
        self._child, self._sent = None, set()


class _FitWorker:
    def __init__(self) -> None:
        self._scorers: dict[int, Scorer] = {}

    def adopt(self, number: int, scorer: Scorer) -> None:
        self._scorers[number] = scorer

    def score(self, number: int, plan: Plan) -> np.ndarray:
        return self._scorers[number].fold_scores(plan)


FITTER = _Fitter()
