"""How many jobs a sweep has, counted without listing more than the limit."""

import math
from collections.abc import Sequence
from itertools import islice

from hydra.core.override_parser.types import Override, RangeSweep
from omegaconf import DictConfig

from pipeline.errors import ConfigError

MAX_JOBS = 10_000


def swept_overrides(overrides: Sequence[Override]) -> list[Override]:
    """Returns the overrides that give several values, unless a later one replaces them."""
    last = {item.get_key_element(): item for item in overrides}
    return [item for item in last.values() if item.is_sweep_override()]


def combinations_at_once(sweeper: DictConfig, overrides: Sequence[Override]) -> int:
    for item in filter(Override.is_sweep_override, overrides):  # Hydra lists a replaced one too
        if not item.is_discrete_sweep():
            raise ConfigError(f"'{item.input_line}' needs a search: add hydra/sweeper=optuna.")
        _count_values(item)
    count = count_combinations(swept_overrides(overrides))
    batch = sweeper.get("max_batch_size")
    if batch is not None and batch < 1:
        raise ConfigError("hydra.sweeper.max_batch_size must be at least 1.")
    return min(count, batch or count)


def trials_at_once(sweeper: DictConfig, overrides: Sequence[Override]) -> int:
    swept = swept_overrides(overrides)
    if not swept and not sweeper.custom_search_space:
        raise ConfigError(
            "Optuna has nothing to search. Give a key a range, such as "
            "'learner.learning_rate=tag(log,interval(1e-4,3e-3))'."
        )
    for key in ("n_jobs", "n_trials"):
        if not isinstance(sweeper[key], int) or sweeper[key] < 1:
            raise ConfigError(f"hydra.sweeper.{key} must be a whole number of at least 1.")
    failure_rate = sweeper.max_failure_rate
    if not isinstance(failure_rate, int | float) or not 0 <= failure_rate <= 1:
        raise ConfigError("hydra.sweeper.max_failure_rate must be from 0 to 1.")
    if sweeper.n_trials > MAX_JOBS:
        raise _too_large("hydra.sweeper.n_trials asks for")
    for item in overrides:
        if isinstance(values := item.value(), RangeSweep) and values.shuffle:
            _count_values(item)  # Optuna lists only such a range
    if is_grid(sweeper):
        if any(item.is_interval_sweep() for item in swept):
            raise ConfigError("Optuna's grid sampler takes lists and ranges, and no interval.")
        count_combinations(swept)
    return min(sweeper.n_jobs, sweeper.n_trials)


def is_grid(sweeper: DictConfig) -> bool:
    return sweeper.sampler._target_ == "optuna.samplers.GridSampler"


def count_combinations(swept: Sequence[Override]) -> int:
    count = math.prod(map(_count_values, swept))
    if not count:
        raise ConfigError("The sweep has no jobs: one of its ranges is empty.")
    if count > MAX_JOBS:
        keys = ", ".join(item.key_or_group for item in swept)
        raise _too_large(f"The combinations of {keys:.200} make")
    return count


def _count_values(item: Override) -> int:
    sweep = item.value()
    try:
        values = sweep.range() if isinstance(sweep, RangeSweep) else item.sweep_iterator()
        count = sum(1 for _ in islice(values, MAX_JOBS + 1))
    except (ValueError, ArithmeticError):
        raise ConfigError(f"'{item.input_line:.200}' is not a range that can be listed.") from None
    if count > MAX_JOBS:
        raise _too_large(f"'{item.input_line:.200}' makes")
    return count


def _too_large(cause: str) -> ConfigError:
    return ConfigError(
        f"{cause} more than {MAX_JOBS:,} jobs, which is the limit for a sweep. Split it, or search "
        "it in fewer trials with hydra/sweeper=optuna."
    )
