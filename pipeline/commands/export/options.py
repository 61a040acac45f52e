"""The types of `conf/export.yaml`."""

from dataclasses import dataclass
from typing import Annotated

from pipeline.commands.options import Checkpoint, ends_in


@dataclass(frozen=True)
class ExportOptions:
    run: str
    checkpoint: Checkpoint
    out: Annotated[str, ends_in(".onnx")]
