"""The models that a run fitted, their training rows, and the leaks that show in them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.tasks.dataprep.notebook.document import Site
from pipeline.tasks.dataprep.notebook.kernel import Run
from pipeline.tasks.dataprep.problem import Problem, Task
from pipeline.tasks.dataprep.splits import Splitter

_MIN_ROWS, _MAX_COLUMNS = 30, 1000
_CHEAP_MODULES = {"linear_model", "neighbors", "tree", "naive_bayes", "discriminant_analysis"}
_MAX_CHEAP_CELLS = 200_000
_LEARN_ONLY_LABELS = ("LabelEncoder", "LabelBinarizer", "OneHotEncoder", "OrdinalEncoder")
_LEARN_NOTHING = ("PolynomialFeatures", "FunctionTransformer", "Normalizer", "Binarizer")


class OwnScore(NamedTuple):
    """One that the notebook itself worked out."""

    cell: str
    metric: str
    on_training_rows: bool
    value: float


@dataclass(frozen=True, eq=False)
class Fit:
    """The last fit of the models of one class that one call made."""

    key: dict[str, Any]  # by which the probe knows it
    site: Site
    name: str  # of the class that the call makes
    text: str  # for a search over settings, this and `module` are its best estimator's
    module: str
    task: Task
    has_probabilities: bool
    grid: tuple[str, bool] | None  # a search's attribute of settings, and whether it is one dict
    in_pipeline: bool  # it is the last step of a Pipeline, which a search holds
    is_sparse: bool
    is_final: bool  # it is saved, or predicts rows that get no score, as for a submission
    rows: int
    width: int | None  # None unless it got a table of numbers, and a single target
    one_width: bool  # in all its fits
    scores: list[OwnScore]
    held_out: list[int]  # the sizes of the other tables that it predicted

    @property
    def obstacle(self) -> str | None:
        if self.width is None:
            return f"it takes text, over {_MAX_COLUMNS:,} columns or several targets"
        if self.width > _MAX_COLUMNS:
            return f"it has over {_MAX_COLUMNS:,} columns"
        return f"it has under {_MIN_ROWS} rows" if self.rows < _MIN_ROWS else None

    @property
    def is_costly(self) -> bool:
        """Not judged by the clock, or the same seed would give other steps on a busy machine."""
        large = self.rows * (self.width or 0) > _MAX_CHEAP_CELLS
        return large or self.grid is not None or _CHEAP_MODULES.isdisjoint(self.module.split("."))

    def problem(self, run: Run) -> tuple[Problem, Splitter]:
        """Without folds, and the notebook's own way to make them."""
        table = run.ask("table", **self.key)
        counts = Counter(table["names"])
        names = [
            name if name is not None and counts[name] == 1 else f"column {place}"
            for place, name in enumerate(table["names"])
        ]
        features = pd.DataFrame(np.array(table["inputs"], float), columns=names)
        problem = Problem(self.name, features, np.array(table["target"]), self.task, (), self.rows)
        return problem, Splitter(table["split"], np.array(table["keys"]))


def fits_of(run: Run) -> list[Fit]:
    return [
        Fit(
            key={"site": facts["site"], "name": facts["name"]},
            **facts
            | {"site": run.sites[facts["site"]], "scores": [OwnScore(*x) for x in facts["scores"]]},
        )
        for facts in run.ask("models")
    ]


def leaks(fit: Fit, run: Run) -> list[str]:
    """Judged by counts of rows, since the rows themselves change on their way to the model."""
    found = []
    others = [rows for rows in fit.held_out if rows != fit.rows]
    for cell, name, rows in run.ask("transforms"):
        if name in _LEARN_ONLY_LABELS + _LEARN_NOTHING or not others:
            continue
        if rows >= fit.rows + min(others):
            found.append(
                f"In {cell}, {name} is fitted on {rows:,} rows, and the model on {fit.rows:,}. If "
                "those include the test rows, the scores may be too good. Fit it after the split."
            )
        elif rows in others:
            found.append(
                f"In {cell}, {name} is fitted on the {rows:,} rows that are then predicted. "
                "Fit it on the training rows, and only transform the others."
            )
    if fit.scores and all(score.on_training_rows for score in fit.scores):
        found.append(
            f"In {fit.scores[0].cell}, the model is scored only on the rows that it was fitted on. "
            "That says little about new rows."
        )
    return found
