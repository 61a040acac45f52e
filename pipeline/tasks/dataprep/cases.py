"""A table paired with a model, and every such pair of a pool."""

import functools
import weakref
from pathlib import Path

from cachetools import LRUCache
from sklearn.pipeline import Pipeline

from pipeline.system.messages import logger
from pipeline.tasks.dataprep.building import transformers
from pipeline.tasks.dataprep.column_stats import ColumnStats, describe, target_matrix
from pipeline.tasks.dataprep.estimators import Model
from pipeline.tasks.dataprep.guard import GuardedScorer
from pipeline.tasks.dataprep.plan import Chain, Plan
from pipeline.tasks.dataprep.pool import BuiltInPool, FolderPool
from pipeline.tasks.dataprep.problem import Problem
from pipeline.tasks.dataprep.scoring import CrossValidation, FitError, Metric, Scorer, choose_metric
from pipeline.tasks.dataprep.standalone import rows_to_fit

Columns = tuple[int, ...]
_STATS_PER_COLUMN = 50  # how many of a column's transformed forms a case remembers


class Case:
    """A problem and a model, with the statistics that their episodes share."""

    def __init__(self, problem: Problem, model: Model, scorer: Scorer) -> None:
        self.problem = problem
        self.model = model
        self.scorer = scorer
        self.model_kind = model.kind(problem.task)
        self.target = target_matrix(problem.target, problem.task == "classification")
        self.gaps = problem.features.isna().to_numpy()
        self.duplicate_share = 1 - rows_to_fit(problem.features, problem.target, [], True).mean()
        self.raw_stats: dict[tuple[int, Chain], ColumnStats] = {
            (column, ()): describe(problem.cells((column,))[:, 0], self.target)
            for column in range(len(problem.names))
        }
        capacity = _STATS_PER_COLUMN * len(problem.names)
        self._stats = LRUCache[tuple[Chain, Columns], list[ColumnStats]](capacity, getsizeof=len)

    def stats_after(self, chain: Chain, columns: Columns) -> list[ColumnStats]:
        """Describes each column after a chain of operators. Many episodes try the same ones."""
        if (chain, columns) not in self._stats:
            cells = self.problem.cells(columns)
            for step in transformers(chain, self.problem):
                cells = step.fit_transform(cells)
            self._stats[chain, columns] = [describe(values, self.target) for values in cells.T]
        return self._stats[chain, columns]

    @functools.cached_property
    def baseline(self) -> Plan:
        """A user's pipeline that can take the table as it is is the baseline."""
        made = self.model.make(self.problem.task)
        if any(isinstance(part, Pipeline) for part in [made, *made.get_params().values()]):
            try:
                self.scorer.score(Plan(own_preparation=True))
                return Plan(own_preparation=True)
            except FitError as error:
                logger.warning(
                    f"{self.model.name} cannot take {self.problem.name} as it is ({error}), so "
                    "the baseline's preparation goes in front of it."
                )
        return Plan()


class Cases:
    def __init__(
        self,
        pool: BuiltInPool | FolderPool,
        models: list[Model],
        metric: Metric,
        seconds: float | None,
    ) -> None:
        self.pool, self.models, self.metric, self._seconds = pool, models, metric, seconds
        self._problem = functools.cache(pool.problem)
        self._cases: dict[tuple[int, str], Case] = {}

    def get(self, table: int, model_index: int) -> Case:
        problem, model = self._problem(table), self.models[model_index]
        if (key := (table, repr(model))) not in self._cases:
            scorer = CrossValidation(problem, model, choose_metric(self.metric, problem.task))
            self._cases[key] = Case(problem, model, GuardedScorer(scorer, problem, self._seconds))
        return self._cases[key]


_IN_USE = weakref.WeakValueDictionary[str, Cases]()


def shared_cases(
    folder: Path | None,
    models: list[Model],
    metric: Metric,
    folds: int,
    seed: int,
    seconds: float | None,
    synthetic: bool,
) -> Cases:
    """The envs of one process read a pool once, and share their fits."""
    files = [] if folder is None else (folder if folder.is_dir() else folder.parent).glob("*")
    stamps = sorted((file.name, file.stat().st_mtime_ns) for file in files if file.is_file())
    key = repr((folder, stamps, models, metric, folds, seed, seconds, synthetic))
    if (cases := _IN_USE.get(key)) is None:
        pool = FolderPool(folder, folds, seed) if folder else BuiltInPool(folds, seed, synthetic)
        cases = _IN_USE[key] = Cases(pool, models, metric, seconds)
    return cases
