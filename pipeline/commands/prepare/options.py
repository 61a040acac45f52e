"""The types of `conf/prepare.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pipeline.commands.options import Checkpoint
from pipeline.system.validation import Natural, Number, Positive, rule


@dataclass(frozen=True)
class PrepareOptions:
    table: str | None
    target: str | None
    out: str
    run: str | None
    checkpoint: Checkpoint
    estimator: Any  # a name, or a mapping with a _target_
    task: Literal["classification", "regression"] | None
    metric: str | None
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    test_share: Annotated[Number, rule(lambda x: 0 < x <= 0.5, "above 0 and at most 0.5")]
    group: str | None
    time: str | None
    seed: Natural
    fits: Natural
    max_seconds: Positive | None
    fit_seconds: Positive | None
    header: bool | None
    decimal: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    encoding: str | None
    notebook: str | None
    python: str | None
    model: str | None
    paths: tuple[str, ...]
    cell_seconds: Positive | None
