"""Seeded corruptions that give clean tables the faults of real ones, for training."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

_NAMES = np.array([a + b + c for a in "bdklmprst" for b in "aeiou" for c in ("n", "sh", "ver")])


def corrupt(features: pd.DataFrame, target: np.ndarray, rng: Generator) -> pd.DataFrame:
    """A table gets a few kinds of fault, each in some of its columns; or it stays nearly clean."""
    faults = rng.choice(len(_NUMBER_FAULTS), rng.integers(1, 5))
    share, gap_share = rng.choice([0.1, 0.4, 0.8]), rng.choice([0, 0.2, 0.6])
    columns = {}
    for name, column in features.items():
        values = column.to_numpy()
        if rng.random() < share and column.nunique() > 1:
            if values.dtype.kind == "f":
                values = _NUMBER_FAULTS[rng.choice(faults)](_standardised(column), rng)
            else:
                values = _LABEL_FAULTS[rng.integers(len(_LABEL_FAULTS))](values, rng)
        if rng.random() < gap_share:
            values = np.where(_gaps(target, rng), np.nan, values)
        columns[str(name)] = values
    for index in range(rng.choice([0, 0, 1, 2, 4])):
        columns[f"extra_{index}"] = _junk(len(features), rng)
    return pd.DataFrame(columns)


def _standardised(column: pd.Series) -> np.ndarray:
    return ((column.fillna(column.mean()) - column.mean()) / column.std()).to_numpy().clip(-4, 4)


def _skewed(z: np.ndarray, rng: Generator) -> np.ndarray:
    return np.exp(z * rng.uniform(0.7, 2.5)) * 10 ** rng.uniform(-1, 4)


def _amounts(z: np.ndarray, rng: Generator) -> np.ndarray:
    """Many zeros and a long tail."""
    return np.rint(np.expm1((z - rng.uniform(-1, 0.7)).clip(0) * rng.uniform(1.5, 4)))


def _squashed(z: np.ndarray, rng: Generator) -> np.ndarray:
    return np.log(z - z.min() + rng.uniform(0.01, 0.2)) + rng.uniform(0, 5)


def _outliers(z: np.ndarray, rng: Generator) -> np.ndarray:
    """Some cells are in another unit."""
    return (z + rng.uniform(0, 8)) * np.where(rng.random(len(z)) < rng.uniform(0.005, 0.03), 100, 1)


def _wrapped(z: np.ndarray, rng: Generator) -> np.ndarray:
    """As an hour or an angle, whose effect is not monotonic."""
    return (pd.Series(z).rank(pct=True).to_numpy() + rng.uniform(0.2, 0.8)) % 1 * 360


def _levels(z: np.ndarray, rng: Generator) -> np.ndarray:
    return np.digitize(z, np.quantile(z, np.linspace(0, 1, rng.integers(4, 14))[1:-1]))


def _codes(z: np.ndarray, rng: Generator) -> np.ndarray:
    """Numbers that are really labels."""
    levels = _levels(z, rng)
    return rng.permutation(levels.max() + 1)[levels] + 1.0


def _labels(z: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.permutation(_NAMES)[_levels(z, rng)].astype(object)


def _with_units(z: np.ndarray, rng: Generator) -> np.ndarray:
    return np.char.mod(f"%.{rng.integers(3)}f kg", (z + 5) * 10).astype(object)


def _phrases(values: np.ndarray, rng: Generator) -> np.ndarray:
    """The label is one word of a text that seldom repeats."""
    labels = _labels(values, rng) if values.dtype.kind == "f" else values.astype(str)
    first, last = rng.choice(_NAMES, (2, len(values))).astype(object)
    return first + "a, " + labels.astype(object) + " " + last + "o"


def _numbered(values: np.ndarray, rng: Generator) -> np.ndarray:
    codes = pd.factorize(values)[0] + 1
    return rng.permutation(codes.max() + 1)[codes].astype(float)


def _gaps(target: np.ndarray, rng: Generator) -> np.ndarray:
    """At random, or more often for some values of the target."""
    chance: Any = rng.uniform(0.02, 0.4)
    if rng.random() < 0.4:
        chance = chance * 2 * pd.Series(target).rank(pct=True).to_numpy()
    return rng.random(len(target)) < chance


def _junk(rows: int, rng: Generator) -> np.ndarray:
    ids = rng.permutation(rows)
    options = [
        rng.normal(size=rows),
        rng.lognormal(3, 2, rows),
        ids.astype(float),
        np.char.mod("A%d", ids).astype(object),
        rng.choice(_NAMES[: rng.integers(3, 60)], rows).astype(object),
    ]
    return options[rng.integers(len(options))]


Corruption = Callable[[np.ndarray, Generator], np.ndarray]
_NUMBER_FAULTS: tuple[Corruption, ...] = (
    *(_skewed, _skewed, _amounts, _squashed, _outliers, _wrapped),
    *(_codes, _labels, _with_units, _phrases),
)
_LABEL_FAULTS: tuple[Corruption, ...] = (_phrases, _numbered)
