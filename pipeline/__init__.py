"""Paceline: a reinforcement-learning trainer for Gymnasium envs."""

import importlib
from typing import TYPE_CHECKING, Any

from pipeline.errors import PacelineError

if TYPE_CHECKING:
    from pipeline.api import load_agent, train
    from pipeline.commands.functions import evaluate, export, imitate
    from pipeline.commands.import_ding.command import serial_pipeline_onpolicy
    from pipeline.envs.mujoco.task import MujocoTask
    from pipeline.runners.callbacks import Callback

__all__ = [
    "Callback",
    "MujocoTask",
    "PacelineError",
    "evaluate",
    "export",
    "imitate",
    "load_agent",
    "serial_pipeline_onpolicy",
    "train",
]

_MODULES = {
    "MujocoTask": "pipeline.envs.mujoco.task",
    "evaluate": "pipeline.commands.functions",
    "export": "pipeline.commands.functions",
    "imitate": "pipeline.commands.functions",
    "Callback": "pipeline.runners.callbacks",
    "load_agent": "pipeline.api",
    "serial_pipeline_onpolicy": "pipeline.commands.import_ding.command",
    "train": "pipeline.api",
}


def __getattr__(name: str) -> Any:
    # Env workers import this package too, and should not pay for Hydra.
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'pipeline' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
