"""Rewards that a task gives as named terms, with weights that a user may set."""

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
            f"reward_weights: the reward has no term '{name}'. {suggest(name, terms)}"
        )
    return {name: weights.get(name, 1.0) * values for name, values in terms.items()}


def merged_weights(defaults: Mapping[str, float], changes: object) -> dict[str, float]:
    """Lay the weights of an option over those of the class."""
    if not isinstance(changes, Mapping):
        raise ConfigError(
            "reward_weights takes a weight for each name, as in "
            f"+env.kwargs.reward_weights.NAME=0.5, but it is {changes!r}."
        )
    for name, weight in changes.items():
        if not isinstance(weight, Real):
            raise ConfigError(f"reward_weights.{name} must be a number, but it is {weight!r}.")
    return {**defaults, **changes}
