"""The options of the commands around a run. Their values and meanings are in `conf/NAME.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pipeline.config.schema import Count, Natural, Positive, Rule


def _ends_in(*suffixes: str) -> Rule:
    """Also keeps a slip of the hand from replacing a file of another kind."""
    wanted = f"a file name that ends in {' or '.join(suffixes)}"
    return Rule(lambda name: name.lower().endswith(suffixes), wanted)


Checkpoint = Literal["best", "last", "previous"]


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
    agent: Literal["greedy", "sampled", "random"]
    n_episode: Count | None
    seed: Natural
    out: Annotated[str, _ends_in(".json")] | None
    video: Annotated[str, _ends_in(".mp4", ".gif")] | None
    video_seconds: Positive | None
    window: bool
    n_episode_shown: Count
    env: EnvChanges


@dataclass(frozen=True)
class ExportOptions:
    run: str
    checkpoint: Checkpoint
    out: Annotated[str, _ends_in(".onnx")]


@dataclass(frozen=True)
class CompareOptions:
    runs: Annotated[tuple[str, ...], Rule(len, "at least one folder")]
    out: Annotated[str, _ends_in(".html")]


@dataclass(frozen=True)
class ImportDingOptions:
    file: str
    out: Annotated[str, _ends_in(".yaml")]
