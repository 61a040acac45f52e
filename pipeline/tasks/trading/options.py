"""The options of `read_prices` and of the envs. The files in `conf/env` explain each one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pipeline.errors import ConfigError
from pipeline.system.validation import Positive, Share, from_plain, number_rule, type_rule
from pipeline.tasks.trading.prices.layouts import Columns
from pipeline.tasks.trading.prices.names import FIELDS

PERIODS = ("train", "validation", "test")

Count = Annotated[int, number_rule(lambda x: 1 <= x < 1e9, "a whole number from 1")]
Window = Annotated[int, number_rule(lambda x: 2 <= x <= 10_000, "a whole number from 2 to 10,000")]
Cost = Annotated[float, number_rule(lambda x: 0 <= x < 1, "at least 0 and below 1 (0.001 is 0.1%)")]
_COLUMNS = type_rule(list | tuple | Mapping | None, "a list of all the names, or as {close:NAME}")
_FEATURES = type_rule(list | tuple, "a list of column names, such as [vix,sentiment]")


@dataclass(frozen=True)
class ReadOptions:
    columns: Annotated[Columns, _COLUMNS] = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    duplicates: Literal["first", "last"] | None = None
    features: Annotated[Sequence[str], _FEATURES] = ()
    encoding: str | None = None

    def __post_init__(self) -> None:
        for index, name in enumerate(self.features):
            if name in (*FIELDS, "row", "file", *self.features[:index]):
                raise ConfigError(f"features: the name '{name}' is taken. Rename that column.")


@dataclass(frozen=True)
class Options(ReadOptions):
    data: str | PathLike | None = None
    period: Literal["train", "validation", "test"] = "train"
    validation_start: Any = None  # text, a number or a date: `split_periods` checks these two
    test_start: Any = None
    capital: Positive = 1e6

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        values = dict(keywords)
        if values.pop("render_mode", None) is not None:
            raise ConfigError("The trading envs do not render. The backtest command draws a plot.")
        return from_plain(cls, values)

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords of `read_prices`."""
        return {field.name: getattr(self, field.name) for field in fields(ReadOptions)}


@dataclass(frozen=True)
class StocksOptions(Options):
    fee: Cost = 0.001
    slippage: Cost = 0.0005
    order_size: Positive = 1.0
    order_shares: Count | None = None
    episode_bars: Count | None = 252
    random_start: bool = True
    turbulence_threshold: Positive | None = None
    eval_turbulence_threshold: Positive | None = None
    bonus_discount: Share | None = None


@dataclass(frozen=True)
class LimitOrdersOptions(Options):
    fee: Cost = 0.0005
    window_bars: Window = 30
    episode_bars: Count = 256
    max_offset: Share = 0.02
