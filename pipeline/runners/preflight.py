"""The start of a run that needs no torch, so that a mistake is answered before its slow import."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.build import build_writers
from pipeline.artifacts.writers.writer import Writer
from pipeline.config.launch import Launch
from pipeline.config.parts import part_class
from pipeline.envs.factory import EnvFactory, env_factories
from pipeline.runners.callbacks import build_callbacks
from pipeline.runners.memory import check_memory
from pipeline.runners.serial import SerialRunner
from pipeline.system.status import status


@dataclass(frozen=True)
class Setup:
    """What the parts of a run are built from. Only rank 0 has a folder, writers and callbacks."""

    launch: Launch
    started: float  # by `time.monotonic()`
    runner: SerialRunner
    train_envs: EnvFactory
    eval_envs: EnvFactory
    folder: RunFolder | None
    writers: list[Writer]
    callbacks: list[object]


@contextlib.contextmanager
def preflight(launch: Launch, given_callbacks: Sequence[object]) -> Iterator[Setup]:
    """Take the run folder for the block, and check the loggers, the callbacks and the env."""
    started = time.monotonic()
    config = launch.core
    runner = part_class("runner", config.runner)(config)
    with contextlib.ExitStack() as cleanup:
        folder = None
        writers: list[Writer] = []
        callbacks: list[object] = []
        if runner.rank == 0:
            folder = cleanup.enter_context(RunFolder(launch))
            writers = build_writers(config.loggers)
            callbacks = build_callbacks(config.callbacks, given_callbacks)
        with status("trying the env"):
            train_envs, eval_envs = env_factories(config, launch.make_env)
        check_memory(config, train_envs.layout, runner.ranks)
        yield Setup(
            launch=launch,
            started=started,
            runner=runner,
            train_envs=train_envs,
            eval_envs=eval_envs,
            folder=folder,
            writers=writers,
            callbacks=callbacks,
        )
