"""A preparation as plain data: the steps that come before, or in place of, the baseline's."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pipeline.tasks.dataprep.operators import BY_NAME, DROP_ROWS, ColumnOperator, Kind
from pipeline.tasks.dataprep.problem import Problem

Chain = tuple[str, ...]  # the operators of one column, in order


class PlanStep(NamedTuple):
    operator: str
    columns: tuple[int, ...] = ()

    def in_words(self, problem: Problem) -> str:
        names = [repr(problem.names[column]) for column in self.columns]
        listed = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        words = BY_NAME[self.operator].words
        return (words.replace("all the features", "{}") if names else words).format(listed)

    def to_plain(self, problem: Problem) -> dict[str, Any]:
        return {"operator": self.operator, "columns": [problem.names[c] for c in self.columns]}


class Branch(NamedTuple):
    """Columns that begin as the same kind and get the same operators."""

    chain: Chain
    kind: Kind  # after the chain
    columns: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """With no steps, this is the baseline."""

    steps: tuple[PlanStep, ...] = ()
    own_preparation: bool = False  # the model is a user's pipeline that takes the table as it is

    def then(self, step: PlanStep) -> "Plan":
        return replace(self, steps=(*self.steps, step))

    def without(self, step: PlanStep) -> "Plan":
        return replace(self, steps=tuple(other for other in self.steps if other != step))

    def replacing(self, step: PlanStep) -> "Plan":
        """With this step as the only operator of its columns."""
        steps = []
        for other in self.steps:
            left = tuple(column for column in other.columns if column not in step.columns)
            if left or not other.columns:
                steps.append(other._replace(columns=left))
        return replace(self, steps=(*steps, step))

    def has(self, operator: str) -> bool:
        return any(step.operator == operator for step in self.steps)

    @property
    def complete_columns(self) -> list[int]:
        """Those in which a training row must have no gap."""
        steps = [step for step in self.steps if step.operator == DROP_ROWS.name]
        return sorted({column for step in steps for column in step.columns})

    @property
    def table_operators(self) -> Chain:
        return tuple(step.operator for step in self.steps if not step.columns)

    def branches(self, problem: Problem) -> tuple[Branch, ...]:
        chains: list[Chain] = [()] * len(problem.names)
        kinds: list[Kind] = ["text" if is_text else "number" for is_text in problem.is_text]
        for step in self.steps:
            if isinstance(operator := BY_NAME[step.operator], ColumnOperator):
                for column in step.columns:
                    chains[column] += (step.operator,)
                    kinds[column] = operator.gives or kinds[column]
        groups: dict[tuple[Chain, Kind, bool], list[int]] = {}
        for column, key in enumerate(zip(chains, kinds, problem.is_text, strict=True)):
            groups.setdefault(key, []).append(column)
        return tuple(Branch(chain, kind, tuple(c)) for (chain, kind, _), c in groups.items())

    def key(self, problem: Problem) -> Hashable:
        """Equal for plans that build the same pipeline, whatever the order of their steps."""
        rest = self.table_operators, tuple(self.complete_columns), self.own_preparation
        return self.branches(problem), *rest
