"""Training rows, what to predict from them, and the folds that score a pipeline on them."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

Task = Literal["classification", "regression"]
Fold = tuple[np.ndarray, np.ndarray]  # the rows to fit on, and the rows to score

_ONE_HOT_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    features: pd.DataFrame  # floats and text, with NaN for gaps; never the target
    target: np.ndarray
    task: Task
    folds: tuple[Fold, ...]
    table_rows: int  # of the whole table, of which these may be a sample

    @functools.cached_property
    def names(self) -> list[str]:
        return list(self.features.columns)

    @functools.cached_property
    def is_text(self) -> list[bool]:
        return [dtype.kind != "f" for dtype in self.features.dtypes]

    @functools.cached_property
    def max_categories(self) -> int:
        """Of a one-hot column. Without a bound, ids in a long table would fill the memory."""
        text_cells = self.table_rows * max(1, sum(self.is_text))
        return int(np.clip(_ONE_HOT_CELLS // text_cells, 10, 1000))

    def cells(self, columns: tuple[int, ...]) -> np.ndarray:
        """(rows, columns), for columns of one kind."""
        return np.stack([self._arrays[column] for column in columns], axis=1)

    @functools.cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [self.features[name].to_numpy() for name in self.names]
