"""What a command asks for, and the name of its folder."""

import os
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from pipeline.config.schema import Config, CoreConfig
from pipeline.config.validate import validate, validate_core
from pipeline.system.validation import to_plain


@dataclass(frozen=True)
class Launch:
    values: dict[str, Any]  # the composed config
    run_dir: Path
    choices: dict[str, str | None]  # the option taken from each group
    notes: tuple[str, ...]  # what the user should know about how the config came together
    make_env: Callable[[], Any] | None = None  # from `pipeline.train(env=...)`

    @cached_property
    def core(self) -> CoreConfig:
        return validate_core(self.values)

    @cached_property
    def config(self) -> Config:
        """Imports torch, with the policy. `core` does not."""
        return validate(self.values)

    @property
    def stored(self) -> dict[str, Any]:
        """The config as it is written to files and sent to trackers."""
        return to_plain(self.config) | {"resume": None}

    def __post_init__(self) -> None:
        self.core  # noqa: B018 - a mistake is raised now


def torchrun_id() -> str | None:
    """Names the torchrun agent above this process. It stays the same when the agent restarts us."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    agent = psutil.Process(os.getppid())
    return f"{_stamp(agent.create_time())}_{agent.pid}"


def launch_id() -> str:
    """The time, and a suffix that keeps apart launches within one second."""
    return torchrun_id() or f"{_stamp(time.time())}_{secrets.token_hex(3)}"


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
