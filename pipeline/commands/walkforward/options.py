"""The types of `conf/walkforward.yaml`."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.system.validation import Count, Natural, rule

_DIFFERENT = rule(lambda seeds: 0 < len(set(seeds)) == len(seeds), "a list of different seeds")


@dataclass(frozen=True)
class WalkforwardOptions:
    out: str
    windows: Count
    seeds: Annotated[tuple[Natural, ...], _DIFFERENT]
    rolling: bool
