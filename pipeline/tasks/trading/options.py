"""The envs' options. `conf/env/stocks.yaml` and `limit_orders.yaml` say what each one means."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from pipeline.errors import ConfigError, suggest
from pipeline.tasks.trading.prices.layouts import Columns

PERIODS = ("train", "validation", "test")

Rule = tuple[Callable[[float], bool], str]  # a condition, and the words that complete "must be"
_COUNT: Rule = (lambda x: 1 <= x < 1e9 and x % 1 == 0, "a whole number from 1")
_WINDOW: Rule = (lambda x: 2 <= x <= 10_000 and x % 1 == 0, "a whole number from 2 to 10,000")
_POSITIVE: Rule = (lambda x: 0 < x < math.inf, "a number above 0")
_COST: Rule = (lambda x: 0 <= x < 1, "at least 0 and below 1 (0.001 is 0.1%)")
_SHARE: Rule = (lambda x: 0 <= x <= 1, "between 0 and 1")


def _number(default: float | None, rule: Rule, optional: bool = False) -> Any:
    return field(default=default, metadata={"rule": rule, "optional": optional or default is None})


@dataclass(frozen=True)
class Options:
    data: str | Path | None = None
    columns: Columns = None
    date_order: str | None = None
    decimal: str | None = None
    duplicates: str | None = None
    features: Sequence[str] = ()
    period: str = "train"
    validation_start: str | None = None
    test_start: str | None = None
    capital: float = _number(1e6, _POSITIVE)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        known = {option.name: option for option in fields(cls)}
        values = dict(keywords)
        if values.pop("render_mode", None) is not None:
            raise ConfigError("The trading envs do not render. The backtest command draws a plot.")
        for name, value in values.items():
            if name not in known:
                raise ConfigError(f"The env has no option '{name}'. {suggest(name, known)}")
            facts = known[name].metadata
            if facts and not (value is None and facts["optional"]):
                holds, wanted = facts["rule"]
                if isinstance(value, bool) or not isinstance(value, numbers.Real):
                    raise ConfigError(f"{name} must be {wanted}, not {value!r}.")
                if not holds(float(value)):
                    raise ConfigError(f"{name} must be {wanted}, not {value}.")
                values[name] = int(float(value)) if facts["rule"] in (_COUNT, _WINDOW) else value
            elif isinstance(known[name].default, bool) and not isinstance(value, bool):
                raise ConfigError(f"{name} must be true or false, not {value!r}.")
        options = cls(**values)
        if options.period not in PERIODS:
            advice = suggest(options.period, PERIODS)
            raise ConfigError(f"period cannot be {options.period!r}. {advice}")
        return options

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_prices`."""
        names = ("columns", "date_order", "decimal", "duplicates", "features")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class StocksOptions(Options):
    fee: float = _number(0.001, _COST)
    slippage: float = _number(0.0005, _COST)
    order_size: float = _number(1.0, _POSITIVE)
    order_shares: int | None = _number(None, _COUNT)
    episode_bars: int | None = _number(252, _COUNT, optional=True)
    random_start: bool = True
    turbulence_threshold: float | None = _number(None, _POSITIVE)
    eval_turbulence_threshold: float | None = _number(None, _POSITIVE)
    bonus_discount: float | None = _number(None, _SHARE)


@dataclass(frozen=True)
class LimitOrdersOptions(Options):
    fee: float = _number(0.0005, _COST)
    window_bars: int = _number(30, _WINDOW)
    episode_bars: int = _number(256, _COUNT)
    max_offset: float = _number(0.02, _SHARE)
