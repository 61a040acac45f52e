"""A plan as scikit-learn objects."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.tasks.dataprep.operators import DROP_DUPLICATES, TRANSFORMING, fill, one_hot
from pipeline.tasks.dataprep.plan import Branch, Chain, Plan
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.standalone import InPlace, rows_to_fit


def transformers(chain: Chain, problem: Problem) -> list[Any]:
    operators = [TRANSFORMING[name] for name in chain if name in TRANSFORMING]
    return [part for operator in operators for part in operator.make(problem)]


def finished_branch(branch: Branch, problem: Problem) -> list[Any]:
    """The branch's own transformers, and then what is left of the baseline's."""
    endings = {"number": [fill(), StandardScaler()], "text": one_hot(problem), "scaled": [fill()]}
    return transformers(branch.chain, problem) + endings.get(branch.kind, [])


def preparation(plan: Plan, problem: Problem) -> Pipeline:
    """From a frame of features to what the model takes."""
    parts: list[tuple[str, Any, list[str]]] = []
    for branch in plan.branches(problem):
        if plan.own_preparation:
            steps = transformers(branch.chain, problem)
        else:
            steps = finished_branch(branch, problem)
        if steps and branch.kind != "dropped":
            name = f"{'_'.join(branch.chain) or branch.kind}_{len(parts) + 1}"
            parts.append((name, make_pipeline(*steps), [problem.names[c] for c in branch.columns]))
    if plan.own_preparation:
        return make_pipeline(InPlace(parts))
    return make_pipeline(ColumnTransformer(parts), *transformers(plan.table_operators, problem))


def row_filter(plan: Plan, problem: Problem) -> dict[str, Any]:
    """The keywords of `rows_to_fit`, or nothing if every row counts."""
    complete = [problem.names[column] for column in plan.complete_columns]
    unique = plan.has(DROP_DUPLICATES.name)
    return {"complete": complete, "unique": unique} if complete or unique else {}


def kept_rows(plan: Plan, problem: Problem, rows: np.ndarray) -> np.ndarray:
    if keywords := row_filter(plan, problem):
        return rows[rows_to_fit(problem.features.iloc[rows], problem.target[rows], **keywords)]
    return rows
