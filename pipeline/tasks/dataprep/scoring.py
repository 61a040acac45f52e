"""Scoring a plan by cross-validation. Envs and searches depend only on `Scorer`."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import sklearn
from cachetools import LRUCache
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import make_pipeline
from threadpoolctl import ThreadpoolController

from pipeline.errors import ConfigError, PacelineError, suggest
from pipeline.tasks.dataprep.building import finished_branch, kept_rows, preparation, transformers
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.plan import Branch, Plan
from pipeline.tasks.dataprep.problem import Problem, Task
from pipeline.tasks.dataprep.standalone import neg_brier_score

BRIER = "neg_brier_score"
_OF_CLASS_ONE = ("f1", "precision", "recall", "jaccard", "average_precision")
DEFAULT_METRICS = {"classification": "accuracy", "regression": "r2"}

Metric = str | Mapping[str, str] | None  # a scorer's name, or one for each task
Block = tuple[np.ndarray, np.ndarray]  # of the rows that are fitted, and of those that are scored
# A step changes few columns, so the others' features are kept from one score to the next.
_BLOCKS: LRUCache[Any, Block] = LRUCache(2**27, lambda block: block[0].nbytes + block[1].nbytes)


class FitError(PacelineError):
    """A pipeline raised, ran out of time or took its process down."""


class Scorer(Protocol):
    def fold_scores(self, plan: Plan) -> np.ndarray:
        """Higher is better. Raises `FitError` if the plan cannot be scored."""

    def score(self, plan: Plan) -> float:
        return float(self.fold_scores(plan).mean())


@dataclass(frozen=True, eq=False)
class CrossValidation(Scorer):
    """Over the problem's folds, with every operator fitted inside each fold."""

    problem: Problem
    model: Model
    metric: str

    def fold_scores(self, plan: Plan) -> np.ndarray:
        with fitting():
            scores = np.array([self._score(plan, i) for i in range(len(self.problem.folds))])
        return require_finite(scores, self.metric)

    def _score(self, plan: Plan, fold: int) -> float:
        problem, (rows, scored) = self.problem, self.problem.folds[fold]
        rows, model = kept_rows(plan, problem, rows), self.model.make(problem.task)
        if plan.own_preparation:
            model = make_pipeline(preparation(plan, problem), model)
            inputs = problem.features.iloc[rows], problem.features.iloc[scored]
        else:
            if last := transformers(plan.table_operators, problem):
                model = make_pipeline(*last, model)
            branches = [branch for branch in plan.branches(problem) if branch.kind != "dropped"]
            blocks = [self._block(branch, rows, scored) for branch in branches]
            inputs = np.hstack([b[0] for b in blocks]), np.hstack([b[1] for b in blocks])
        model.fit(inputs[0], problem.target[rows])
        return metric_function(self.metric)(model, inputs[1], problem.target[scored])

    def _block(self, branch: Branch, rows: np.ndarray, scored: np.ndarray) -> Block:
        """What a `ColumnTransformer` would give for one branch."""
        key = self.problem, branch, hash(rows.tobytes()), hash(scored.tobytes())
        if (block := _BLOCKS.get(key)) is None:
            cells = self.problem.cells(branch.columns)
            block, target = (cells[rows], cells[scored]), self.problem.target[rows]
            with sklearn.config_context(skip_parameter_validation=True):
                for step in finished_branch(branch, self.problem):
                    block = step.fit_transform(block[0], target), step.transform(block[1])
            with contextlib.suppress(ValueError):  # it is larger than the whole cache
                _BLOCKS[key] = block
        return block


def require_finite(scores: Any, metric: str) -> Any:
    if not np.isfinite(scores).all():
        raise FitError(f"{metric} is not a finite number")
    return scores


def choose_metric(metric: Metric, task: Task) -> str:
    if isinstance(metric, Mapping) and set(metric) <= set(DEFAULT_METRICS):
        return choose_metric(metric.get(task), task)
    if metric is not None and metric not in get_scorer_names():
        raise ConfigError(f"metric cannot be {metric!r}. {suggest(metric, get_scorer_names())}")
    return str(metric or DEFAULT_METRICS[task])


def perfect_score(metric: str) -> float:
    return 0.0 if metric.startswith("neg_") else 1.0


def task_of(metric: str | None) -> Task | None:
    if metric is None:
        return None
    name = choose_metric(metric, "regression")  # refuses an unknown one
    return "regression" if re.search("r2|variance|error|deviance", name) else "classification"


def check_classes(metric: str, target: np.ndarray) -> None:
    if metric in _OF_CLASS_ONE and not (len(classes := set(target)) == 2 and 1 in classes):
        raise ConfigError(
            f"metric={metric} needs two classes, of which 1 is the positive one. Recode the "
            "target as 0 and 1, or use a metric such as f1_macro or roc_auc."
        )


@functools.cache
def metric_function(name: str) -> Callable[[Any, Any, np.ndarray], float]:
    return neg_brier_score if name == BRIER else get_scorer(name)


@contextlib.contextmanager
def fitting() -> Iterator[None]:
    """Fits on one thread, for reproducible scores, without warnings. Errors become `FitError`."""
    try:
        with warnings.catch_warnings(action="ignore"), _thread_pools().limit(limits=1):
            yield
    except PacelineError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise FitError(f"{type(error).__name__}: {cause[:300]}") from None


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
