"""The types of `conf/backtest.yaml`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BacktestOptions:
    run: str
    out: str
    checkpoint: Literal["best", "last"]
    data: str | None
    columns: tuple[str, ...] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal["point", "comma"] | None
    duplicates: Literal["first", "last"] | None
    encoding: str | None
