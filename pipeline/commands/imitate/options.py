"""The types of `conf/imitate.yaml`."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.system.validation import Count, Number, Positive, rule


@dataclass(frozen=True)
class ImitateOptions:
    data: str | None
    out: str | None
    resume: str | None
    held_out_share: Annotated[Number, rule(lambda x: 0 < x < 1, "between 0 and 1")]
    patience: Count
    max_epoch: Count
    batch_size: Count
    learning_rate: Positive
