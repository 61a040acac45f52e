"""What a command asks for, and the name of its folder."""

import os
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import psutil

from pipeline.config.references import (
    escaped,
    is_expression,
    redacted,
    resolved,
    variables,
    with_references,
)
from pipeline.config.schema import Config, CoreConfig
from pipeline.config.validate import validate_core, validate_training
from pipeline.errors import ConfigError
from pipeline.system.validation import to_plain

T = TypeVar("T")


@dataclass(frozen=True)
class Launch:
    values: dict[str, Any]  # the composed config, with references in place of variables' values
    run_dir: Path
    choices: dict[str, str | None]  # the option taken from each group
    notes: tuple[str, ...]  # what the user should know about how the config came together
    make_env: Callable[[], Any] | None = None  # from `pipeline.train(env=...)`
    given_keys: frozenset[str] = frozenset()  # that the overrides of a stored config named

    @cached_property
    def core(self) -> CoreConfig:
        return self._checked(validate_core)

    @cached_property
    def config(self) -> Config:
        """The whole checked config. Unlike `core`, it imports the policy and so torch."""
        return self._checked(validate_training)

    @property
    def stored(self) -> dict[str, Any]:
        """The config as it is written to files and sent to trackers. It holds no secret."""
        return with_references(to_plain(self.config), self.values) | {"resume": None}

    def redacted(self, text: str) -> str:
        """Replace in `text` the values that came from variables with their references."""
        return redacted(text, self.values)

    def __post_init__(self) -> None:
        self.core  # noqa: B018 - a mistake is raised now

    def __getstate__(self) -> dict[str, object]:
        """Leave out the checked configs: they hold secrets, and a launcher may pickle to disk."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _checked(self, check: Callable[[Mapping[str, Any]], T]) -> T:
        values = dict(self.values)
        if values.get("resume") and not all(map(os.getenv, variables(values.get("init_from")))):
            values["init_from"] = escaped(values["init_from"])  # it has served its purpose
        try:
            return check(with_absolute_paths(resolved(values)))
        except ConfigError as error:
            error.args = (self.redacted(str(error)),)
            raise


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Make a config's paths absolute, so that the run can be opened from any folder."""
    if isinstance(env := values.get("env"), dict) and "data" in env:
        values = values | {"env": env | {"data": absolute_path(env["data"])}}
    return values | {"init_from": absolute_path(values.get("init_from"))}


def absolute_path(name: object) -> str | None:
    """Make a path absolute, unless it begins with a reference that is yet to be resolved."""
    if name is None:
        return None
    if is_expression(name) and str(name).startswith("${"):
        return str(name)
    return str(Path(os.path.expanduser(str(name))).absolute())  # noqa: PTH111 - it never raises


def torchrun_id() -> str | None:
    """Names the torchrun agent above this process. It stays the same when the agent restarts us."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    agent = psutil.Process(os.getppid())
    return f"{_stamp(agent.create_time())}_{agent.pid}"


def launch_id() -> str:
    """Return the time, with a suffix that keeps apart launches within one second."""
    return torchrun_id() or f"{_stamp(time.time())}_{secrets.token_hex(3)}"


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(seconds))
