"""The tables that an env draws from: a user's folder, or corrupted public and synthetic ones."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn import datasets

from pipeline.errors import ConfigError
from pipeline.system.limits import load_yaml, read_limited
from pipeline.system.messages import logger
from pipeline.system.text import decode
from pipeline.system.validation import from_plain
from pipeline.tasks.dataprep.corruptions import corrupt
from pipeline.tasks.dataprep.loading import Source, checksum, load
from pipeline.tasks.dataprep.problem import Problem, Task
from pipeline.tasks.dataprep.splits import Splitter
from pipeline.tasks.dataprep.synthetic import synthetic_table
from pipeline.tasks.tables.table import DataError

MANIFEST = "manifest.yaml"
MOST_ROWS = 10_000  # a search or an episode uses a sample of a longer table
_PENGUINS = Path(__file__).parent / "assets" / "penguins.csv"
_VARIANTS, _SYNTHETIC = 200, 600
_MOST_KEPT_COLUMNS, _MOST_ADDED_COLUMNS = 12, 4


class FolderPool:
    def __init__(self, folder: Path, folds: int, seed: int) -> None:
        sources = _read_manifest(folder if folder.is_file() else folder / MANIFEST)
        self._problems = []
        for source in sources:
            dataset = load(source)
            for note in dataset.notes:
                logger.warning(f"{source.path.name}: {note}")
            self._problems.append(dataset.problem(folds, seed, MOST_ROWS))
        self.size = len(sources)
        self.widest = max(len(problem.names) for problem in self._problems)
        self.checksums = {source.path.name: checksum(source.path) for source in sources}

    def problem(self, index: int) -> Problem:
        return self._problems[index]


class BuiltInPool:
    """Each variant has its own rows, columns, target and faults."""

    widest = _MOST_KEPT_COLUMNS + _MOST_ADDED_COLUMNS

    def __init__(self, folds: int, seed: int, synthetic: bool = False) -> None:
        self._folds, self._seed, self.size = folds, seed, _VARIANTS + _SYNTHETIC * synthetic
        self.checksums: dict[str, str] = {}

    def problem(self, index: int) -> Problem:
        rng, tables = np.random.default_rng([self._seed, index]), _public_tables()
        if index >= _VARIANTS:
            features, target, task = synthetic_table(rng, self.widest)
            folds = Splitter.of_rows(len(target)).folds(self._folds, index)
            return Problem(f"synthetic {index}", features, target, task, folds, len(target))
        name = list(tables)[index % len(tables)]
        frame = tables[name]
        target_name = "target" if rng.random() < 0.5 else rng.choice(frame.columns)
        frame = frame.dropna(subset=[target_name])
        frame = frame.iloc[rng.permutation(len(frame))[: rng.integers(200, 600)]]
        target, task = _vary_target(frame[target_name], rng)
        names = rng.permutation(frame.columns.drop(target_name))
        features = corrupt(frame[names[: rng.integers(4, _MOST_KEPT_COLUMNS + 1)]], target, rng)
        rows = np.arange(len(target))
        if rng.random() < 0.1:
            rows = np.concatenate([rows, rng.choice(rows[:20], len(rows) // 4)])
        folds = Splitter("group", rows).folds(self._folds, index)  # a row and its copies together
        return Problem(f"{name} {index}", features.iloc[rows], target[rows], task, folds, len(rows))


def _vary_target(values: pd.Series, rng: np.random.Generator) -> tuple[np.ndarray, Task]:
    if values.dtype.kind != "f":  # many classes would only make fits slow
        codes = values.factorize()[0]
        return rng.permutation(codes.max() + 1)[codes] % rng.integers(2, 5), "classification"
    if rng.random() < 0.4:
        return values.to_numpy(), "regression"
    noisy = values.rank(pct=True).to_numpy() + rng.normal(0, rng.uniform(0.01, 0.2), len(values))
    edges = np.quantile(noisy, np.linspace(0, 1, rng.integers(3, 6))[1:-1])
    return np.digitize(noisy, edges), "classification"


@functools.cache
def _public_tables() -> dict[str, pd.DataFrame]:
    tables = {"penguins": pd.read_csv(_PENGUINS).rename(columns={"species": "target"})}
    for name in ("iris", "wine", "breast_cancer", "diabetes", "digits"):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame.astype(float)
        tables[name] = frame if name == "diabetes" else frame.astype({"target": "str"})
    tables["digits"] = tables["digits"].loc[:, (tables["digits"] != 0).mean() > 0.25]
    return tables


def _read_manifest(path: Path) -> list[Source]:
    example = "Each line names a file and its target, such as 'titanic.csv: Survived'."
    if not path.is_file():
        raise DataError(f"A pool of tables needs {path}. {example}")
    try:  # every value as text: a column may be called 007 or "no"
        entries = load_yaml(decode(read_limited(path), source=path), yaml.BaseLoader, path)
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid YAML. {example}\n{error}") from None
    if not isinstance(entries, dict) or not entries:
        raise DataError(f"{path} lists no tables. {example}")
    return [_source(path, name, entry) for name, entry in entries.items()]


def _source(manifest: Path, name: str, entry: Any) -> Source:
    options = {"target": ""} | entry if isinstance(entry, dict) else {"target": entry}
    try:
        if "path" in options:
            raise ConfigError("Unknown key 'path'. The entry's name is the file's path.")
        return from_plain(Source, options | {"path": manifest.parent / name})
    except ConfigError as error:
        raise DataError(f"{manifest}, {name}: {error}") from None
