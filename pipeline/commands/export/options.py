"""The types of `conf/export.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pipeline.commands.options import Checkpoint, ends_in


@dataclass(frozen=True)
class ExportOptions:
    run: str
    checkpoint: Checkpoint
    agent: Literal["auto", "greedy"]
    out: Annotated[str, ends_in(".onnx")]
