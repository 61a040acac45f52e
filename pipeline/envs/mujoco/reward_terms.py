"""Rewards that a task gives as named terms, with weights that a user may set."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np

from pipeline.errors import ConfigError, EnvError, suggest


def weighted(terms: dict[str, np.ndarray], weights: Mapping[str, float]) -> dict[str, np.ndarray]:
    """Multiply each term by its weight, which is 1 unless it is given."""
    if not terms:
        raise EnvError("reward returned a dict without any terms.")
    if not weights.keys() <= terms.keys():
        name = next(name for name in weights if name not in terms)
        raise ConfigError(
            f"reward_weights: the reward has no term '{name}'. {suggest(name, terms)} If it "
            "comes and goes, give every term a weight in the class's reward_weights."
        )
    return {name: _times(name, weights.get(name, 1.0), values) for name, values in terms.items()}


def _times(name: str, weight: object, values: np.ndarray) -> np.ndarray:
    if isinstance(weight, np.ndarray):  # one for each simulation
        return weight * values
    if not (isinstance(weight, float | Real) and math.isfinite(weight)):
        raise ConfigError(f"reward_weights.{name} must be a number, but it is {weight!r}.")
    if weight == 0:  # it turns off even a term that is NaN
        return np.zeros_like(values)
    return float(weight) * values


def merged_weights(defaults: Mapping[str, float], changes: object) -> dict[str, float]:
    """Lay the weights of an option over those of the class."""
    if not isinstance(changes, Mapping):
        raise ConfigError(
            "reward_weights takes a weight for each name, as in "
            f"+env.kwargs.reward_weights.NAME=0.5, but it is {changes!r}."
        )
    return {**defaults, **changes}


def plain_weights(weights: object) -> dict[str, float]:
    """Return those of a task's weights that are single numbers."""
    if not isinstance(weights, dict):
        return {}
    return {
        name: float(weight)
        for name, weight in weights.items()
        if type(name) is str and isinstance(weight, Real)
    }


def apply_edits(weights: dict[str, float], old: dict[str, float], new: dict[str, float]) -> None:
    """Make in `weights` the changes that lead from `old` to `new`."""
    for name in old.keys() - new.keys():
        weights.pop(name, None)
    weights.update({name: weight for name, weight in new.items() if old.get(name) != weight})
