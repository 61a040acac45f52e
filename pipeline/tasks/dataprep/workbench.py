"""One table under preparation: its plan so far, what an agent sees of it, and what it may do."""

from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.tasks.dataprep.cases import Case
from pipeline.tasks.dataprep.column_stats import STATISTICS, ColumnStats
from pipeline.tasks.dataprep.estimators import KINDS
from pipeline.tasks.dataprep.operators import (
    BY_NAME,
    DROP,
    DROP_DUPLICATES,
    DROP_ROWS,
    FAMILIES,
    POOLS,
    STOP,
    ColumnOperator,
    Kind,
    Operator,
    TableOperator,
)
from pipeline.tasks.dataprep.plan import Branch, Chain, Plan, PlanStep
from pipeline.tasks.dataprep.scoring import fitting

WHOLE_TABLE = 0  # in an action; the table's own columns count from 1
_COLUMN_KINDS: tuple[Kind, ...] = ("number", "text", "scaled", "encoded", "dropped")
_COLUMN_SIZE = 1 + len(_COLUMN_KINDS) + len(FAMILIES) + len(STATISTICS)
_MAX_DROPPED_SHARE = 0.5


def observation_space(max_columns: int, pool: int) -> spaces.Dict:
    shape = len(POOLS[pool]), 1 + max_columns
    table_size = len(KINDS) + len(_table_operators(pool)) + 9
    masks = spaces.Dict(column=spaces.MultiBinary(shape), operator=spaces.MultiBinary(shape[0]))
    return spaces.Dict(
        {
            "columns": spaces.Box(-4, 4, (shape[1], _COLUMN_SIZE), np.float32),
            "table": spaces.Box(-4, 4, (table_size,), np.float32),
            "action_mask": masks,
        }
    )


def action_space(max_columns: int, pool: int) -> spaces.Dict:
    sizes = {"operator": len(POOLS[pool]), "column": 1 + max_columns}
    return spaces.Dict({name: spaces.Discrete(size) for name, size in sizes.items()})


class Workbench:
    def __init__(self, case: Case, max_columns: int, pool: int) -> None:
        """Raises `FitError` if even the baseline cannot be scored."""
        self.case = case
        self._problem = case.problem
        self.pool = pool
        self.operators = POOLS[pool]
        self.tried = np.zeros((len(self.operators), 1 + max_columns), bool)
        self._stats = dict(case.raw_stats)
        self.adopt(case.baseline, case.scorer.score(case.baseline))

    def valid_pairs(self) -> np.ndarray:
        """(operators, 1 + max_columns)"""
        return self.applicable & ~self.tried

    def extended(self, operator: int, column: int) -> Plan:
        """The plan with one more step. The pair is used up, whether or not that is adopted."""
        self.tried[operator, column] = True
        columns = [column - 1] if column else np.flatnonzero(self.applicable[operator, 1:]).tolist()
        return self.plan.then(PlanStep(self.operators[operator].name, tuple(columns)))

    def adopt(self, plan: Plan, score: float) -> None:
        branches = plan.branches(self._problem)
        with fitting():
            for branch in branches:
                self._update_stats(branch)
        self.plan = plan
        self.score = score
        by_column = {column: branch for branch in branches for column in branch.columns}
        self._columns = [
            (branch.kind, _families(branch.chain), self._stats[column, _shaping(branch)])
            for column, branch in sorted(by_column.items())
        ]
        self._width = sum(_feature_count(kind, facts) for kind, _, facts in self._columns)
        self.applicable = np.zeros_like(self.tried)
        for index, operator in enumerate(self.operators):
            self.applicable[index, : 1 + len(self._columns)] = self._where_it_applies(operator)

    def observe(self, valid: np.ndarray | None = None) -> dict[str, Any]:
        """`valid` replaces `valid_pairs` as the mask."""
        columns = np.zeros((self.tried.shape[1], _COLUMN_SIZE), np.float32)
        for row, (kind, families, facts) in enumerate(self._columns, start=1):
            flags = [kind == other for other in _COLUMN_KINDS] + [f in families for f in FAMILIES]
            columns[row, 1:] = np.concatenate([flags, facts.statistics])
        columns[WHOLE_TABLE, 0] = 1
        columns[WHOLE_TABLE, 1:] = columns[1 : 1 + len(self._columns), 1:].mean(0, np.float64)
        valid = (self.valid_pairs() if valid is None else valid).astype(np.int8)
        masks = {"operator": valid.max(1), "column": valid}
        return {"columns": columns, "table": self._table_vector(), "action_mask": masks}

    def _table_vector(self) -> np.ndarray:
        case, width, rows = self.case, self._width, len(self._problem.target)
        values = [case.model_kind == kind for kind in KINDS]
        values += [self.plan.has(name) for name in _table_operators(self.pool)]
        sizes = [case.target.shape[1], rows / 500, len(self._columns) / 10, width / 10]
        shares = [width / rows, case.duplicate_share, case.gaps.any(1).mean()]
        flags = [self._problem.task == "classification", self.plan.own_preparation]
        numbers = np.concatenate([values, np.log(sizes) / 3, np.sqrt(shares), flags])
        return numbers.clip(-4, 4).astype(np.float32)

    def _update_stats(self, branch: Branch) -> None:
        chain = _shaping(branch)
        columns = tuple(column for column in branch.columns if (column, chain) not in self._stats)
        if columns:
            for column, stats in zip(columns, self.case.stats_after(chain, columns), strict=True):
                self._stats[column, chain] = stats

    def _where_it_applies(self, operator: Operator) -> list[bool]:
        """For the whole table, and then for each column."""
        plan, nowhere = self.plan, [False] * len(self._columns)
        if operator is DROP_ROWS:
            gaps = self.case.gaps
            lost = gaps[:, plan.complete_columns].any(1, keepdims=True)
            shares = (gaps | lost).mean(0)
            each = (shares > lost.mean()) & (shares <= _MAX_DROPPED_SHARE)
            together = (gaps[:, each] | lost).any(1).mean() <= _MAX_DROPPED_SHARE
            return [each.sum() > 1 and together, *each]
        if isinstance(operator, ColumnOperator):
            fits = [self._fits_column(operator, *column) for column in self._columns]
            if operator is DROP:  # never all, and never the last
                left = sum(kind != "dropped" for kind, _, _ in self._columns)
                return [False, *(fits if left > 1 else nowhere)]
            return [sum(fits) > 1, *fits]
        if isinstance(operator, TableOperator):
            fits_table = not plan.own_preparation and bool(operator.fits(self._width))
        else:
            fits_table = operator is DROP_DUPLICATES and self.case.duplicate_share > 0
        return [operator is STOP or (fits_table and not plan.has(operator.name)), *nowhere]

    def _fits_column(
        self, operator: ColumnOperator, kind: Kind, families: set[str], facts: ColumnStats
    ) -> bool:
        if self.plan.own_preparation and operator.gives not in (None, "scaled"):
            return False  # the user's pipeline counts on every column's name and type
        unused = operator.family not in families
        return kind in operator.takes and unused and bool(operator.fits(facts))


def _feature_count(kind: Kind, facts: ColumnStats) -> int:
    """Returns how many features a column gives the model. Text is one-hot encoded."""
    if kind == "dropped":
        return 0
    if kind == "text":
        return max(1, facts.distinct)
    return 1


def _table_operators(pool: int) -> list[str]:
    return [operator.name for operator in POOLS[pool] if isinstance(operator, TableOperator)]


def _families(chain: Chain) -> set[str]:
    return {o.family for o in map(BY_NAME.get, chain) if isinstance(o, ColumnOperator)}


def _shaping(branch: Branch) -> Chain:
    """The operators up to the last one that leaves a single column to describe."""
    return branch.chain if branch.kind in ("number", "text") else branch.chain[:-1]
