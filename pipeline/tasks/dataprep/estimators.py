"""The model that a table is prepared for: one of ours by its name, or the user's by `_target_`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline

from pipeline.errors import ConfigError, PacelineError, suggest
from pipeline.system.imports import import_object
from pipeline.tasks.dataprep.problem import Task
from pipeline.tasks.dataprep.standalone import seeded

_TREES = {"learning_rate": 0.15, "max_iter": 50, "max_leaf_nodes": 15, "early_stopping": False}
_BUILT_IN = {  # for classification, and for regression
    "linear": (LogisticRegression(max_iter=1000), Ridge()),
    "neighbours": (KNeighborsClassifier(), KNeighborsRegressor()),
    "trees": (HistGradientBoostingClassifier(**_TREES), HistGradientBoostingRegressor(**_TREES)),
}
KINDS = tuple(_BUILT_IN)
_KIND_BY_MODULE = {
    "neighbours": ("neighbors", "svm", "gaussian_process"),
    "trees": ("ensemble", "tree", "xgboost", "lightgbm", "catboost"),
}


@dataclass(frozen=True)
class Model:
    spec: str | Mapping[str, Any]

    def __post_init__(self) -> None:
        if not (isinstance(self.spec, Mapping) and "_target_" in self.spec) and (
            self.spec not in KINDS
        ):
            raise ConfigError(
                f"estimator cannot be {self.spec!r}. {suggest(self.spec, KINDS)} For your own, "
                "write estimator={_target_:my_module.make_model}."
            )

    @property
    def name(self) -> str:
        return self.spec if isinstance(self.spec, str) else str(self.spec["_target_"])

    def make(self, task: Task) -> Any:
        if isinstance(self.spec, str):
            return seeded(_BUILT_IN[self.spec][task == "regression"])
        try:
            made = _instantiate(self.spec)
            if not (hasattr(made, "fit") and hasattr(made, "get_params")):
                raise ConfigError(f"estimator: {self.name} gives no scikit-learn estimator.")
            wrong = (is_regressor if task == "classification" else is_classifier)(made)
            made = seeded(made)
        except PacelineError:
            raise
        except Exception as error:
            raise ConfigError(f"estimator: {self.name} cannot be made: {error!r}.") from None
        if wrong:
            raise ConfigError(
                f"estimator: {self.name} is not for {task}, which is the table's task."
            )
        return made

    def kind(self, task: Task) -> str:
        estimator = self.make(task)
        while isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        return kind_of(type(estimator).__module__)


def kind_of(module: str) -> str:
    """The built-in kind that needs the most similar preparation to this module's estimators."""
    parts = set(module.split("."))
    return next((kind for kind, names in _KIND_BY_MODULE.items() if parts & set(names)), "linear")


def needs_call(target: Any) -> bool:
    """A `_target_` is a class, a function, or an estimator that a module has already made."""
    return isinstance(target, type) or not hasattr(target, "fit")


def _instantiate(node: Any) -> Any:
    if isinstance(node, list | tuple):
        return [_instantiate(item) for item in node]
    if not isinstance(node, Mapping):
        return node
    keywords = {key: _instantiate(item) for key, item in node.items() if key != "_target_"}
    if "_target_" not in node:
        return keywords
    target = import_object(str(node["_target_"]), "estimator")
    if needs_call(target):
        return target(*keywords.pop("_args_", ()), **keywords)
    if keywords:
        raise ConfigError(f"estimator: {node['_target_']} is already made, so it takes no options.")
    return target
