"""Seeded tables whose target is a sum of effects that real columns have."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator

from pipeline.tasks.dataprep.problem import Task

Column = tuple[np.ndarray, np.ndarray]  # its cells, and their effect on the target
_WORDS = np.array([a + b + c for a in "bcdfgklmnprst" for b in "aeiou" for c in ("x", "ll", "nto")])


def synthetic_table(rng: Generator, most_columns: int) -> tuple[pd.DataFrame, np.ndarray, Task]:
    """A few columns matter much, as in real tables, and most matter little."""
    rows, count = int(rng.integers(250, 1200)), int(rng.integers(4, most_columns + 1))
    shares = rng.dirichlet(12 * np.array(list(_KINDS.values())))
    common, columns, effects = rng.normal(size=rows), {}, []
    for index, kind in enumerate(rng.choice(len(_KINDS), count, p=shares)):
        link = rng.uniform(0, 0.8)
        hidden = link * common + (1 - link**2) ** 0.5 * rng.normal(size=rows)
        cells, effect = list(_KINDS)[kind](hidden, rng)
        if rng.random() < 0.12:
            gaps = rng.random(rows) < rng.uniform(0.02, 0.4)
            cells, effect = np.where(gaps, np.nan, cells), effect + gaps * rng.choice([0, 0, 1.5])
        columns[f"x{index}"] = cells
        effects.append((effect - effect.mean()) / (effect.std() or 1))
    weights = rng.normal(size=count) * rng.exponential(size=count)
    signal = weights @ np.array(effects)
    for _ in range(rng.choice([0, 0, 1, 3])):
        first, second = rng.choice(count, 2, False, np.abs(weights) / np.abs(weights).sum())
        signal = signal + rng.normal(0, 0.4) * signal.std() * effects[first] * effects[second]
    noisy = signal / signal.std() + rng.normal(0, rng.uniform(0.15, 1.0), rows)
    if rng.random() < 0.45:
        target = np.exp(noisy * rng.uniform(0.2, 0.6)) if rng.random() < 0.4 else noisy
        return pd.DataFrame(columns), target, "regression"
    cuts = [rng.uniform(0.5, 0.85)] if rng.random() < 0.8 else [0.33, 0.67]
    return pd.DataFrame(columns), np.digitize(noisy, np.quantile(noisy, cuts)), "classification"


def _linear(z: np.ndarray, rng: Generator) -> Column:
    return (z * 10 + rng.uniform(0, 80)).round(int(rng.integers(3))), z


def _curved(z: np.ndarray, rng: Generator) -> Column:
    bend = rng.uniform(-1, 1)
    shapes = [
        -((z - bend) ** 2),
        np.tanh(3 * (z - bend)),
        np.maximum(z, bend),
        np.sin(2 * z + bend),
    ]
    return (z * 10 + 50).round(int(rng.integers(3))), shapes[rng.integers(len(shapes))]


def _skewed(z: np.ndarray, rng: Generator) -> Column:
    cells = np.exp(z * rng.uniform(0.4, 1.8)) * 100
    return cells.round(1) + 0.1, z if rng.random() < 0.7 else cells


def _count(z: np.ndarray, rng: Generator) -> Column:
    cells = rng.poisson(np.exp(z + rng.uniform(-1.5, 1.5))).astype(float)
    return cells, [cells, np.log1p(cells), 1.0 * (cells > 0)][rng.integers(3)]


def _flag(z: np.ndarray, rng: Generator) -> Column:
    cells = 1.0 * (z > rng.uniform(-1, 1))
    return (cells if rng.random() < 0.5 else np.where(cells, "yes", "no").astype(object)), cells


def _category(z: np.ndarray, rng: Generator) -> Column:
    count = int(rng.choice([3, 4, 6, 10, 25, 80, 180]))
    codes = rng.choice(count, len(z), p=rng.dirichlet(np.full(count, rng.uniform(0.5, 5))))
    cells = codes + 1.0 if rng.random() < 0.3 else rng.permutation(_WORDS)[codes].astype(object)
    return cells, rng.normal(size=count)[codes]


def _date(z: np.ndarray, rng: Generator) -> Column:
    days = rng.uniform(0, rng.choice([60, 700, 3000]), len(z))
    days = days if rng.random() < 0.3 else days // 1
    waves = [days / days.std(), *(np.sin(2 * np.pi * days / x + 1) for x in (365.24, 7, 1))]
    stamps = np.datetime64("2015-01-01") + (days * 86_400).astype("m8[s]")
    return stamps.astype(str).astype(object), rng.normal(size=4) ** 3 @ np.array(waves)


def _text(z: np.ndarray, rng: Generator) -> Column:
    count = int(rng.choice([30, 150]))
    words = (rng.random((len(z), rng.integers(2, 7))) ** 2 * count).astype(int)
    cells = np.array([" ".join(row) for row in rng.permutation(_WORDS)[words]], object)
    return cells, (rng.normal(size=count) ** 3)[words].sum(1)


_KINDS: dict[Callable[[np.ndarray, Generator], Column], float] = {  # with its usual share
    _linear: 0.25,
    _curved: 0.13,
    _skewed: 0.13,
    _count: 0.1,
    _flag: 0.15,
    _category: 0.19,
    _date: 0.03,
    _text: 0.02,
}
