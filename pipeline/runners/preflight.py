"""The start of a run that needs no torch, so that a mistake is answered before its slow import."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.build import build_writers
from pipeline.artifacts.writers.writer import Writer
from pipeline.config.launch import Launch
from pipeline.config.parts import part_class
from pipeline.config.schema import CoreConfig
from pipeline.envs.factory import EnvFactory, env_factories
from pipeline.runners.callbacks import build_callbacks
from pipeline.runners.serial import SerialRunner
from pipeline.spaces.layout import Layout
from pipeline.system.machine import require_memory

# Lower bounds: the steps as they came in, stacked, and normalised; then the flags and targets,
# and the Python objects of one step of all envs.
_COPIES, _BYTES_PER_STEP, _BYTES_PER_ROW, _BYTES_PER_ENV = 3, 100, 2_000, 2_000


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
        train_envs, eval_envs = env_factories(config)
        _check_memory(config, train_envs.layout, runner.ranks)
        yield Setup(launch, started, runner, train_envs, eval_envs, folder, writers, callbacks)


def _check_memory(config: CoreConfig, layout: Layout, ranks: int) -> None:
    collector = config.collector
    step_bytes = _COPIES * (layout.dtype.itemsize + 4 * layout.codec.width) + _BYTES_PER_STEP
    for key, count in (
        ("collector.env_num", collector.env_num // ranks),
        ("evaluator.env_num", min(config.evaluator.env_num, config.evaluator.n_episode)),
    ):
        require_memory(count * (step_bytes + _BYTES_PER_ENV), f"{key}={count}", "Lower it.")
    key, steps = f"collector.{collector.size_key}", getattr(collector, collector.size_key)
    needed = steps // ranks * step_bytes + steps // collector.env_num * _BYTES_PER_ROW
    require_memory(needed, f"A rollout with {key}={steps}", f"Lower {key}.")
    weights = sum(a * b for a, b in itertools.pairwise(config.model.encoder_hidden_size_list))
    require_memory(16 * weights, "The model", "Shrink model.encoder_hidden_size_list.")
