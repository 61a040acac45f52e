"""Paceline: a reinforcement-learning trainer for Gymnasium envs."""

import importlib
from typing import TYPE_CHECKING, Any

from pipeline.errors import PacelineError

if TYPE_CHECKING:
    from pipeline.api import load_agent, train

__all__ = ["PacelineError", "load_agent", "train"]


def __getattr__(name: str) -> Any:
    # Env workers import this package too, and should not pay for Hydra.
    if name in __all__:
        return getattr(importlib.import_module("pipeline.api"), name)
    raise AttributeError(f"module 'pipeline' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
