"""Finding the checkpoint from which a run goes on, and making sure that it fits."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.artifacts.checkpoints import DamagedCheckpointError, read_best, read_latest
from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides
from pipeline.config.schema import CoreConfig
from pipeline.config.stored import require_same_run
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError, RunError
from pipeline.migrations.envs import is_format_1_checksum
from pipeline.spaces.game import layout_from_plain
from pipeline.spaces.layout import Layout, with_common_masks
from pipeline.system.messages import logger

_MOST_FILES = 10_000
_MOST_BYTES = 10**9
_LITTER = re.compile(r"(^|/)(\.|__pycache__/)")  # what editors and file browsers leave about


def checkpoint_to_resume(launch: Launch, envs: EnvFactory, ranks: int) -> dict[str, Any] | None:
    """Read the checkpoint to go on from, if there is one, and refuse it unless it fits."""
    try:
        checkpoint = read_latest(launch.run_dir, resuming=True)
    except DamagedCheckpointError as error:
        raise DamagedCheckpointError(f"{error}{_way_out(launch)}") from None
    if checkpoint is None:
        _require_nothing_to_lose(launch)
        logger.info("No checkpoint had been written yet, so the run starts from its first step.")
        return None
    if "imitation" in checkpoint:
        raise ConfigError(
            f"resume: {launch.run_dir} is a clone. Fine-tune it with init_from in place of resume, "
            "or finish its cloning with paceline imitate resume=DIR."
        )
    require_same_run(launch, checkpoint["config"])
    done = checkpoint["env_step"]
    budget = launch.config.max_env_step
    if launch.config.budget < done and budget != checkpoint["config"]["max_env_step"]:
        raise ConfigError(f"max_env_step is {budget:,}, but the run has taken {done:,} steps.")
    if checkpoint["training"]["ranks"] != ranks:
        raise ConfigError(f"The run had {checkpoint['training']['ranks']} ranks, not {ranks}.")
    _require_same_spaces(envs.layout, checkpoint)
    _require_same_provenance(launch, envs.facts.provenance, checkpoint)
    _require_same_data(launch, checkpoint)
    return checkpoint


def training_command(config: CoreConfig, settings: Mapping[str, Any]) -> str:
    """Write a command to paste into a shell, or into Python if the env came from there."""
    if config.env.is_from_python:
        return f"pipeline.train({dict(settings)!r}, env=YOUR_FUNCTION)"
    module = "entry.offpolicy" if config.learner.kind == "replay" else "entry.onpolicy"
    start = [sys.executable]
    if config.runner.several_learners:
        start = ["paceline", "torchrun", "YOUR_OPTIONS"]
    return shlex.join([*start, "-m", module, *as_overrides(settings)])


def data_checksum(name: str | None) -> str | None:
    """The checksum of `env.data`. A vast folder goes by its files' names and sizes alone."""
    if name is None or not (path := Path(name)).exists():
        return None
    if not path.is_dir():
        return _file_checksum(path)
    listing = [entry for entry in _listing(path) if not _LITTER.search(entry[0])]
    is_small = len(listing) <= _MOST_FILES and sum(size for _, size in listing) <= _MOST_BYTES
    contents = [_file_checksum(path / file) for file, _ in listing] if is_small else []
    return hashlib.sha256(ascii((listing, contents)).encode()).hexdigest()


def _listing(folder: Path) -> list[tuple[str, int]]:
    files = sorted(item for item in folder.rglob("*") if item.is_file())
    return [(item.relative_to(folder).as_posix(), item.stat().st_size) for item in files]


def _file_checksum(path: Path) -> str | None:
    """None for what cannot be read twice, such as a pipe, or cannot be read at all."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_same_spaces(layout: Layout, checkpoint: Mapping[str, Any]) -> None:
    saved, _ = with_common_masks(layout_from_plain(checkpoint["spaces"]), layout)
    if not saved.has_form_of(layout):
        raise ConfigError(
            f"The env's spaces have changed since the run began with {saved.observation_space} "
            f"and {saved.codec.space}."
        )


def _require_same_provenance(
    launch: Launch, provenance: Mapping[str, Any], checkpoint: Mapping[str, Any]
) -> None:
    advice = ""
    if "encoding" in launch.config.env.kwargs:
        advice = " If its file is as it was, give that file's env.kwargs.encoding."
    for key, value in checkpoint["provenance"].items():
        if provenance.get(key) != value:
            raise ConfigError(
                f"The env has changed since the run began: its '{key}' differs.{advice}"
            )


def _require_same_data(launch: Launch, checkpoint: Mapping[str, Any]) -> None:
    name = launch.config.env.data
    before = checkpoint["config"]["env"]["data"]
    if (before is None) != (name is None):
        raise ConfigError(f"env.data was {before}, and cannot become {name} when resuming.")
    checksum = checkpoint["data_checksum"]
    if name is None or checksum is None:
        return
    if checksum != data_checksum(name) and not is_format_1_checksum(checksum, Path(name)):
        command = training_command(launch.core, {"init_from": str(launch.run_dir)})
        raise ConfigError(
            f"env.data: the contents of {name} differ from those that the run trained on, so its "
            "scores would not compare. Give env.data= a copy of the old contents, or go on with "
            f"the new ones in a new run:\n{command}"
        )


def _require_nothing_to_lose(launch: Launch) -> None:
    """Refuse to start over in a folder whose checkpoint someone has removed.

    A kill can come just before the first checkpoint, but no later.
    """
    run_dir = launch.run_dir
    steps = {row["env_step"] for row in read_metrics(run_dir)}
    late_steps = [step for step in steps if step >= launch.config.checkpoint.every_env_steps]
    best = read_best(run_dir)
    has_lost_metrics = best is not None and best["env_step"] not in steps
    if has_lost_metrics or len(late_steps) > 1 or (run_dir / "summary.json").exists():
        raise RunError(
            f"{run_dir} has lost its checkpoints/last.pt, so it cannot be resumed."
            + _way_out(launch)
        )


def _way_out(launch: Launch) -> str:
    if read_best(launch.run_dir) is None:
        return ""
    command = training_command(launch.core, {"init_from": str(launch.run_dir)})
    return f" Start a new run from its best agent with:\n{command}"
