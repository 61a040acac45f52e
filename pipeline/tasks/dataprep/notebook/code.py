"""A plan as the few lines that go into a notebook. They need scikit-learn and nothing else."""

from dataclasses import dataclass
from textwrap import indent
from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pipeline.tasks.dataprep.building import transformers
from pipeline.tasks.dataprep.notebook.fits import Fit
from pipeline.tasks.dataprep.operators import BY_NAME, Operator, TableOperator
from pipeline.tasks.dataprep.plan import Branch, Plan
from pipeline.tasks.dataprep.prepare.source import INDENT, SourceWriter, bracketed
from pipeline.tasks.dataprep.problem import Problem

# The others need a helper of ours, drop rows, work on text, or only scale in another way.
_COLUMN_OPERATORS = (
    *("fill_zero", "fill_median", "flag_missing", "to_text", "binarise", "drop"),
    *("yeo_johnson", "rank", "bins", "spline"),
)
_ALL = "passthrough", slice(0, None)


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
        self, problem: Problem, function: str, fit: Fit | None = None, shared: bool = False
    ) -> str:
        """Without `fit`, for its plain model on a dense table. A `shared` call makes others too."""
        writer, lines = SourceWriter(), []
        if fit and shared:
            lines += [f"if type(model).__name__ != {fit.name!r}:", f"{INDENT}return model"]
        steps = [writer.expression(step) for step in self._whole_table(problem)]
        if parts := self._columns(problem):
            rest = {"remainder": StandardScaler() if self.scaled else "passthrough"}
            call = writer.call(
                writer.name(make_column_transformer), *parts, **rest, sparse_threshold=0
            )
            lines.append(f"columns = {call}")
            steps.insert(0, "columns")
        if fit and (fit.is_sparse or fit.in_pipeline):
            call = writer.call(writer.name(make_column_transformer), _ALL, sparse_threshold=0)
            lines.append(f"dense = {call}")
            steps.insert(0, "dense")
        if fit and fit.in_pipeline:
            lines += _inside_a_searched_pipeline(writer, steps)
        elif fit and fit.grid:
            lines += _inside_a_search(writer, steps, *fit.grid)
        else:
            lines.append(f"return {_pipeline(writer, [*steps, 'model'])}")
        # Imports stay inside, where they cannot replace a name of the notebook's.
        body = "\n".join(lines)
        imports = writer.imports(["import numpy as np"] * ("np." in body))
        return f"def {function}(model):\n" + indent(f"{imports}\n\n{body}", INDENT)

    def _columns(self, problem: Problem) -> list[tuple[Any, list[int]]]:
        branches = [branch for branch in self.plan.branches(problem) if branch.chain]
        parts = [(self._branch(branch, problem), branch.columns) for branch in branches]
        for name, columns in self.plan.steps:
            if columns and isinstance(BY_NAME[name], TableOperator):
                scaled = StandardScaler(), *transformers((name,), problem)
                parts.append((make_pipeline(*scaled), columns))
        # One-hot columns come and go with the rows, so those behind them count from the end.
        width, flags = len(problem.names), problem.features.isin([0, 1]).all().to_numpy()
        last_flag = max(flags.nonzero()[0], default=width)
        return [(x, [c - width if c > last_flag else c for c in columns]) for x, columns in parts]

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


def _inside_a_searched_pipeline(writer: SourceWriter, steps: list[str]) -> list[str]:
    """Before its last step, where text has become numbers."""
    return [
        f"steps = {_pipeline(writer, steps)}",
        "*first, last = model.estimator.steps",
        f"model.estimator = {writer.name(Pipeline)}([*first, ('with_steps', steps), last])",
        "return model",
    ]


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
