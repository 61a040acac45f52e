"""A plan as the few lines that go into a notebook. They need scikit-learn and nothing else."""

from dataclasses import dataclass
from textwrap import indent
from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pipeline.tasks.dataprep.building import transformers
from pipeline.tasks.dataprep.notebook.fits import Fit
from pipeline.tasks.dataprep.operators import Operator, TableOperator
from pipeline.tasks.dataprep.plan import Branch, Plan
from pipeline.tasks.dataprep.prepare.source import INDENT, SourceWriter, bracketed
from pipeline.tasks.dataprep.problem import Problem

# The others need a helper of ours, drop rows, work on text, or only scale in another way.
_COLUMN_OPERATORS = (
    *("fill_zero", "fill_median", "flag_missing", "to_text", "binarise", "drop"),
    *("yeo_johnson", "rank", "bins", "spline"),
)


def can_write(operator: Operator, fit: Fit) -> bool:
    """Columns are picked by place, which only holds while the model always gets the same ones."""
    if isinstance(operator, TableOperator):
        return True
    return fit.one_width and operator.name in _COLUMN_OPERATORS


@dataclass(frozen=True)
class Steps:
    """With no plan and no scaling, the model is as the notebook has it."""

    plan: Plan
    scaled: bool

    def in_words(self, problem: Problem) -> list[str]:
        first = [step.in_words(problem) for step in self.plan.steps if step.columns]
        last = [step.in_words(problem) for step in self.plan.steps if not step.columns]
        return [*first, *["Standardise the numbers."] * self.scaled, *last]

    def code(
        self, problem: Problem, function: str, only: str | None = None, grid: Any = None
    ) -> str:
        """`only` names the class to wrap, where the call makes several. `grid` is the `Fit`'s."""
        writer, lines = SourceWriter(), []
        if only:
            lines += [f"if type(model).__name__ != {only!r}:", f"{INDENT}return model"]
        steps = [writer.expression(step) for step in self._whole_table(problem)]
        if parts := self._columns(problem):
            rest = {"remainder": StandardScaler() if self.scaled else "passthrough"}
            call = writer.call(
                writer.name(make_column_transformer), *parts, **rest, sparse_threshold=0
            )
            lines.append(f"columns = {call}")
            steps.insert(0, "columns")
        if grid:
            lines += _inside_a_search(writer, steps, *grid)
        else:
            lines.append(f"return {_pipeline(writer, [*steps, 'model'])}")
        # Imports stay inside, where they cannot replace a name of the notebook's.
        body = "\n".join(lines)
        imports = writer.imports(["import numpy as np"] * ("np." in body))
        return f"def {function}(model):\n" + indent(f"{imports}\n\n{body}", INDENT)

    def _columns(self, problem: Problem) -> list[tuple[Any, list[int]]]:
        branches = [branch for branch in self.plan.branches(problem) if branch.chain]
        return [(self._branch(branch, problem), list(branch.columns)) for branch in branches]

    def _branch(self, branch: Branch, problem: Problem) -> Any:
        steps = transformers(tuple(name for name in branch.chain if name != "to_text"), problem)
        if problem.features.iloc[:, list(branch.columns)].notna().all(axis=None):
            steps = [step for step in steps if not isinstance(step, SimpleImputer)]
        if branch.kind == "text":
            steps.append(OneHotEncoder(handle_unknown="ignore"))
        elif branch.kind == "number" and self.scaled:
            steps.append(StandardScaler())
        if branch.kind == "dropped":
            return "drop"
        return steps[0] if len(steps) == 1 else make_pipeline(*steps)

    def _whole_table(self, problem: Problem) -> list[Any]:
        steps = transformers(self.plan.table_operators, problem)
        by_column = any(step.columns for step in self.plan.steps)
        scaled_anyway = self.plan.table_operators[:1] == ("standardise",)
        return [StandardScaler()] * (self.scaled and not by_column and not scaled_anyway) + steps


def _pipeline(writer: SourceWriter, steps: list[str]) -> str:
    return bracketed(f"{writer.name(make_pipeline)}(", steps, ")")


def _inside_a_search(writer: SourceWriter, steps: list[str], name: str, one: bool) -> list[str]:
    """So that `best_params_` and `best_estimator_` still work."""
    pipeline = _pipeline(writer, [*steps, "model.estimator"])
    renamed = "{{f'{{last}}__{{key}}': values for key, values in {}.items()}}"
    grid = renamed.format(f"model.{name}")
    if not one:
        grid = f"[{renamed.format('grid')} for grid in model.{name}]"
    return [
        f"model.estimator = {pipeline}",
        "last = model.estimator.steps[-1][0]",
        f"model.{name} = {grid}",
        "return model",
    ]
