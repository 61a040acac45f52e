"""The types of `conf/evaluate.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pipeline.commands.options import Checkpoint, ends_in
from pipeline.system.validation import Count, Natural, Positive


@dataclass(frozen=True)
class EnvChanges:
    id: str | None
    data: str | None
    kwargs: dict[str, Any]
    max_episode_steps: Count | None


@dataclass(frozen=True)
class EvaluateOptions:
    run: str | None
    checkpoint: Checkpoint
    agent: Literal["auto", "greedy", "sampled", "random"]
    n_episode: Count | None
    seed: Natural
    out: Annotated[str, ends_in(".json")] | None
    dataset: str | None
    video: Annotated[str, ends_in(".mp4", ".gif")] | None
    video_seconds: Positive | None
    window: bool
    n_episode_shown: Count
    env: EnvChanges
