"""The writers that `loggers=` names."""

from collections.abc import Callable, Sequence
from typing import Any

from pipeline.artifacts.writers.background import TrackerWriter
from pipeline.artifacts.writers.curve import CurveWriter
from pipeline.artifacts.writers.mlflow_tracker import MlflowTracker
from pipeline.artifacts.writers.progress import ProgressWriter
from pipeline.artifacts.writers.tensorboard import TensorBoardWriter
from pipeline.artifacts.writers.wandb_tracker import WandbTracker
from pipeline.artifacts.writers.writer import Writer
from pipeline.errors import ConfigError, suggest
from pipeline.system.imports import instantiate

WRITERS: dict[str, Callable[[], Writer]] = {
    "curve": CurveWriter,
    "progress": ProgressWriter,
    "tensorboard": TensorBoardWriter,
    "mlflow": lambda: TrackerWriter(MlflowTracker()),
    "wandb": lambda: TrackerWriter(WandbTracker()),
}


def build_writers(loggers: Sequence[str | dict[str, Any]]) -> list[Writer]:
    writers: list[Any] = []
    for index, item in enumerate(loggers):
        key = f"loggers[{index}]"
        if not isinstance(item, str):
            writers.append(instantiate(item, key))
            if not hasattr(writers[-1], "write"):
                raise ConfigError(f"{key}: {item['_target_']} has no method write(row).")
        elif item not in (known := [*WRITERS, "jsonl"]):
            raise ConfigError(
                f"{key} cannot be '{item}'. {suggest(item, known)} For your own, write "
                "{_target_:my_module.MyWriter}."
            )
        elif item in WRITERS and item not in loggers[:index]:  # `jsonl` is always written
            writers.append(WRITERS[item]())
    return writers
