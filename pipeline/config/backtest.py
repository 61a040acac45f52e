"""The options of the backtest command. Their values and meanings are in `conf/backtest.yaml`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BacktestConfig:
    run: str
    out: str
    checkpoint: Literal["best", "last"]
    data: str | None
    columns: tuple[str, ...] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal["point", "comma"] | None
    duplicates: Literal["first", "last"] | None
