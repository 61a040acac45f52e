"""The options of `read_prices` and of the envs. The files in `conf/env` explain each one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pipeline.errors import ConfigError
from pipeline.system.validation import (
    Cost,
    Positive,
    Share,
    Weight,
    from_plain,
    number_rule,
    rule,
    type_rule,
)
from pipeline.tasks.tables.zones import is_zone
from pipeline.tasks.trading.prices.names import BAR_FIELDS

PERIODS = ("train", "validation", "test")

Columns = Sequence[Any] | Mapping[str, Any] | None  # a name may be a number, or None to skip it
Jumps = str | Sequence[str | date] | None
Zone = Annotated[str, rule(is_zone, "a time zone such as Asia/Shanghai or UTC+8")]
Count = Annotated[int, number_rule(lambda x: 1 <= x < 1e9, "a whole number from 1")]
Window = Annotated[int, number_rule(lambda x: 2 <= x <= 10_000, "a whole number from 2 to 10,000")]
_COLUMNS = type_rule(list | tuple | Mapping | None, "a list of all the names, or as {close:NAME}")
_FEATURES = type_rule(list | tuple, "a list of column names, such as [vix,sentiment]")
_TAKEN = (*BAR_FIELDS, "date", "time", "ticker", "row", "file")


def _is_jumps(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(re.fullmatch(r"\d{4}-\d\d-\d\d", str(day)) for day in value)
    return value in (None, "keep", "repair", "unchecked")


_JUMPS = rule(_is_jumps, "keep, repair or a list of dates such as [2008-09-29]")


@dataclass(frozen=True)
class ReadOptions:
    columns: Annotated[Columns, _COLUMNS] = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    duplicates: Literal["first", "last"] | None = None
    features: Annotated[Sequence[str], _FEATURES] = ()
    encoding: str | None = None
    time_zone: Zone | None = None
    jumps: Annotated[Jumps, _JUMPS] = None

    def __post_init__(self) -> None:
        for index, name in enumerate(self.features):
            if name in (*_TAKEN, *self.features[:index]):
                raise ConfigError(f"features: the name '{name}' is taken. Rename that column.")

    @property
    def checked(self) -> bool:
        """False for a run of release 0.1, which must go on with the prices that it began on."""
        return self.jumps != "unchecked"


@dataclass(frozen=True)
class Options(ReadOptions):
    data: str | PathLike | None = None
    period: Literal["train", "validation", "test"] = "train"
    train_start: Any = None  # text, a number or a date: `split_periods` checks these three
    validation_start: Any = None
    test_start: Any = None
    capital: Positive = 1e6

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        values = dict(keywords)
        if values.pop("render_mode", None) is not None:
            raise ConfigError("The trading envs do not render. The backtest command draws a plot.")
        return from_plain(cls, values)

    @property
    def starts(self) -> dict[str, str | None]:
        """The keywords of `split_periods`."""
        given = {f"{period}_start": getattr(self, f"{period}_start") for period in PERIODS}
        return {key: None if start is None else str(start) for key, start in given.items()}

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_prices`."""
        return {field.name: getattr(self, field.name) for field in fields(ReadOptions)}


@dataclass(frozen=True)
class StocksOptions(Options):
    fee: Cost = 0.001
    slippage: Cost = 0.0005
    actions: Literal["orders", "weights"] = "orders"
    order_size: Positive = 1.0
    order_shares: Count | None = None
    fractional: bool = False
    min_trade_value: Weight = 0.0
    shorting: bool = False
    max_leverage: Positive = 1.0
    max_weight: Positive | None = None
    borrow_rate: Cost = 0.03
    episode_bars: Count | None = 252
    random_start: bool = True
    turbulence_threshold: Positive | None = None
    eval_turbulence_threshold: Positive | None = None
    bonus_discount: Share | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actions == "weights" and (self.order_shares is not None or self.order_size != 1):
            raise ConfigError("order_size and order_shares do not apply with actions=weights.")

    @property
    def lowest_action(self) -> int:
        return 0 if self.actions == "weights" and not self.shorting else -1

    @property
    def on_margin(self) -> bool:
        """Whether `max_leverage` limits the positions, and not the cash."""
        return self.shorting or self.max_leverage != 1


@dataclass(frozen=True)
class LimitOrdersOptions(Options):
    fee: Cost = 0.0005
    window_bars: Window = 30
    episode_bars: Count = 256
    max_offset: Share = 0.02
