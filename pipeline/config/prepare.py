"""The options of the prepare command. Their values and meanings are in `conf/prepare.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pipeline.config.options import Checkpoint
from pipeline.config.schema import Natural, Positive, Rule


@dataclass(frozen=True)
class PrepareOptions:
    table: str
    target: str
    out: str
    run: str | None
    checkpoint: Checkpoint
    estimator: Any  # a name, or a mapping with a _target_
    task: Literal["classification", "regression"] | None
    metric: str | None
    ignore: tuple[str, ...]
    test_share: Annotated[float, Rule(lambda x: 0 < x <= 0.5, "above 0 and at most 0.5")]
    group: str | None
    time: str | None
    seed: Natural
    fits: Natural
    max_seconds: Positive | None
    fit_seconds: Positive | None
    header: bool | None
    decimal: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
