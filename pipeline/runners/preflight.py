"""The start of a run that needs no torch, so that a mistake is answered before its slow import."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.build import build_writers
from pipeline.artifacts.writers.writer import Writer
from pipeline.config.launch import Launch
from pipeline.config.parts import part_class
from pipeline.envs.factory import EnvFactory, env_factories
from pipeline.runners.callbacks import build_callbacks
from pipeline.runners.memory import check_memory
from pipeline.runners.serial import SerialRunner


class Setup(NamedTuple):
    """What the `Trainer` is built from. Only rank 0 has a folder, writers and callbacks."""

    launch: Launch
    started: float  # by `time.monotonic()`
    runner: SerialRunner
    train_envs: EnvFactory
    eval_envs: EnvFactory
    folder: RunFolder | None
    writers: list[Writer]
    callbacks: list[Any]


@contextlib.contextmanager
def preflight(launch: Launch, callbacks: Sequence[Any]) -> Iterator[Setup]:
    config, started = launch.core, time.monotonic()
    runner = part_class("runner", config.runner)(config)
    with RunFolder(launch) if runner.rank == 0 else contextlib.nullcontext() as folder:
        writers = build_writers(config.loggers) if folder else []
        callbacks = build_callbacks(config.callbacks, callbacks) if folder else []
        train_envs, eval_envs = env_factories(config, launch.make_env)
        check_memory(config, train_envs.layout, runner.ranks)
        yield Setup(launch, started, runner, train_envs, eval_envs, folder, writers, callbacks)
