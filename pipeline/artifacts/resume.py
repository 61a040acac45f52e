"""Finding the checkpoint from which a run goes on, and making sure that it fits."""

from pathlib import Path
from typing import Any

from pipeline.artifacts.checkpoints import read_latest
from pipeline.artifacts.folder import RunFolder
from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.config.launch import Launch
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
    checkpoint = read_latest(folder.path, set_aside_damaged=True)
    if checkpoint is None:
        _require_nothing_to_lose(folder.path, launch.config.checkpoint.every_env_steps)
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
    return checkpoint


def _require_nothing_to_lose(run_dir: Path, every_env_steps: int) -> None:
    """A kill can come just before the first checkpoint. Any later, and someone has removed it."""
    late = {row["env_step"] for row in read_metrics(run_dir) if row["env_step"] >= every_env_steps}
    if len(late) > 1 or (run_dir / "summary.json").exists():
        raise RunError(f"{run_dir} has lost its checkpoints/last.pt, so it cannot be resumed.")
