"""Finding the checkpoint from which a run goes on, and making sure that it fits."""

import hashlib
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.artifacts.checkpoints import DamagedCheckpointError, read_best, read_latest
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides
from pipeline.config.schema import CoreConfig
from pipeline.config.stored import require_same_run
from pipeline.errors import ConfigError, RunError
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger


def checkpoint_to_resume(
    launch: Launch, folder: RunFolder | None, layout: Layout, ranks: int
) -> dict[str, Any] | None:
    """The state to go on from, once we know that it fits this launch."""
    if folder is None or not folder.resuming:
        return None
    try:
        checkpoint = read_latest(folder.path, resuming=True)
    except DamagedCheckpointError as error:
        raise DamagedCheckpointError(f"{error}{_way_out(launch)}") from None
    if checkpoint is None:
        _require_nothing_to_lose(launch)
        logger.info("No checkpoint had been written yet, so the run starts from its first step.")
        return None
    require_same_run(launch, checkpoint["config"])
    done, budget = checkpoint["env_step"], launch.config.max_env_step
    if launch.config.budget < done and budget != checkpoint["config"]["max_env_step"]:
        raise ConfigError(f"max_env_step is {budget:,}, but the run has taken {done:,} steps.")
    if checkpoint["training"]["ranks"] != ranks:
        raise ConfigError(f"The run had {checkpoint['training']['ranks']} ranks, not {ranks}.")
    saved = Layout.from_plain(checkpoint["spaces"])
    if (saved.dtype, saved.parts) != (layout.dtype, layout.parts):
        raise ConfigError(
            f"The env's spaces have changed since the run began with {saved.observation_space} "
            f"and {saved.codec.space}."
        )
    for key, value in saved.provenance.items():
        if layout.provenance.get(key) != value:
            raise ConfigError(f"The env has changed since the run began: its '{key}' differs.")
    _require_same_data(launch.config.env.data, checkpoint)
    return checkpoint


def training_command(config: CoreConfig, settings: Mapping[str, Any]) -> str:
    """Ready to paste: into a shell, or into Python if the env came from there."""
    if config.env.is_from_python:
        return f"pipeline.train({dict(settings)!r}, env=YOUR_FUNCTION)"
    module = "entry.offpolicy" if config.learner.type == "replay" else "entry.onpolicy"
    start = ["torchrun", "YOUR_OPTIONS"] if config.runner.several_learners else [sys.executable]
    return shlex.join([*start, "-m", module, *as_overrides(settings)])


def data_checksum(name: str | None) -> str | None:
    """For an env with no `provenance`. A folder may be vast, so it goes by names and sizes."""
    if name is None or not (path := Path(name)).exists():
        return None
    if path.is_dir():
        files = sorted(item for item in path.rglob("*") if item.is_file())
        listing = [(item.relative_to(path).as_posix(), item.stat().st_size) for item in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _require_same_data(name: str | None, checkpoint: Mapping[str, Any]) -> None:
    before, checksum = checkpoint["config"]["env"]["data"], checkpoint.get("data_checksum")
    if (before is None) != (name is None):
        raise ConfigError(f"env.data was {before}, and cannot become {name} when resuming.")
    if checksum is not None and checksum != data_checksum(name):
        if name != before:
            raise ConfigError(f"env.data: the contents of {name} differ from those of {before}.")
        logger.warning(f"The contents of {name} have changed since the run began.")


def _require_nothing_to_lose(launch: Launch) -> None:
    """A kill can come just before the first checkpoint. Any later, and someone has removed it."""
    run_dir, every = launch.run_dir, launch.config.checkpoint.every_env_steps
    steps = {row["env_step"] for row in read_metrics(run_dir)}
    best = read_best(run_dir)
    trimmed = best is not None and best["env_step"] not in steps
    if trimmed or sum(step >= every for step in steps) > 1 or (run_dir / "summary.json").exists():
        raise RunError(
            f"{run_dir} has lost its checkpoints/last.pt, so it cannot be resumed."
            + _way_out(launch)
        )


def _way_out(launch: Launch) -> str:
    if read_best(launch.run_dir) is None:
        return ""
    command = training_command(launch.core, {"init_from": str(launch.run_dir)})
    return f" Start a new run from its best agent with:\n{command}"
