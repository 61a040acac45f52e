"""The types of `conf/orders.yaml`."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pipeline.commands.backtest.options import PriceOptions
from pipeline.system.validation import number_rule


@dataclass(frozen=True)
class OrdersOptions(PriceOptions):
    run: str
    cash: Annotated[float, number_rule(math.isfinite, "a number, such as 25000")]
    holdings: str | None
    checkpoint: Literal["best", "last"]
