"""Hydra's lists, ranges and intervals, as the values that Optuna may suggest."""

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep, Transformer
from optuna.distributions import (
    BaseDistribution,
    CategoricalChoiceType,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from pipeline.errors import ConfigError


def distribution(override: Override) -> BaseDistribution:
    """Returns the distribution for a swept key. Optuna's ranges include both ends."""
    sweep = override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            return _from_interval(sweep)
        if isinstance(sweep, RangeSweep) and not sweep.shuffle:
            return _from_range(sweep)
        return CategoricalDistribution(listed_values(override))
    except (ValueError, ArithmeticError) as error:
        raise ConfigError(f"Optuna cannot search '{override.input_line:.200}': {error}") from None


def listed_values(override: Override) -> list[CategoricalChoiceType]:
    """Returns the values of a list or a range. One that is itself a list or a dict is its text."""
    values: list[CategoricalChoiceType] = []
    for value in override.sweep_iterator(transformer=Transformer.encode):
        assert isinstance(value, str | int | float)
        values.append(value)
    return values


def _from_interval(sweep: IntervalSweep) -> BaseDistribution:
    assert sweep.start is not None and sweep.end is not None
    log = "log" in sweep.tags
    if isinstance(sweep.start, int) and isinstance(sweep.end, int):
        return IntDistribution(sweep.start, sweep.end, log=log)
    return FloatDistribution(sweep.start, sweep.end, log=log)


def _from_range(sweep: RangeSweep) -> BaseDistribution:
    assert sweep.start is not None and sweep.stop is not None
    if isinstance(sweep.start, int) and isinstance(sweep.stop, int) and isinstance(sweep.step, int):
        return IntDistribution(sweep.start, sweep.stop, step=sweep.step)
    return FloatDistribution(sweep.start, sweep.stop, step=sweep.step)
