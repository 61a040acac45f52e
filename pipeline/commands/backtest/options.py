"""The types of `conf/backtest.yaml`."""

from dataclasses import dataclass
from typing import Literal

from pipeline.system.validation import Cost


@dataclass(frozen=True, kw_only=True)
class PriceOptions:
    """Changes to how the run read its prices."""

    data: str | None = None
    columns: tuple[str, ...] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    duplicates: Literal["first", "last"] | None = None
    encoding: str | None = None
    time_zone: str | None = None
    jumps: str | tuple[str, ...] | None = None


@dataclass(frozen=True)
class BacktestOptions(PriceOptions):
    run: str
    out: str
    checkpoint: Literal["best", "last"]
    fee: Cost | None = None
    slippage: Cost | None = None
