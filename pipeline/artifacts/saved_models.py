"""Finding a run's saved model, and rebuilding it from its checkpoint alone."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pipeline.artifacts.checkpoints import checkpoint_path, read_checkpoint, read_latest
from pipeline.config.agent_config import agent_config
from pipeline.config.validate import validate
from pipeline.errors import ConfigError, RunError, suggest
from pipeline.models.build import Networks, build_networks
from pipeline.models.compute import torch_threads
from pipeline.models.model import Model
from pipeline.spaces.game import layout_from_plain

CHECKPOINT_NAMES = ("best", "last", "previous")


def open_checkpoint(
    run_dir: str | Path, name: str, for_env: bool = False, replaced: Collection[str] = ()
) -> dict[str, Any]:
    """Read it, with a `config` that is safe to build a model from, or with `for_env` an env too.

    That may hold secrets: `stored_config` is the one to show. The caller will overwrite the dotted
    keys in `replaced`, so their code need not be trusted, nor their variables set.
    """
    run_dir = Path(run_dir).expanduser()
    checkpoint = read_named(run_dir, name)
    config = agent_config(checkpoint["config"], run_dir, for_env, replaced)
    return checkpoint | {"config": config, "stored_config": checkpoint["config"]}


def read_named(run_dir: Path, name: str) -> dict[str, Any]:
    if name not in CHECKPOINT_NAMES and not re.fullmatch(r"step_\d+", name):
        raise ConfigError(f"Unknown checkpoint '{name}'. {suggest(name, CHECKPOINT_NAMES)}")
    if name == "last" and (latest := read_latest(run_dir)) is not None:
        return latest
    if (path := checkpoint_path(run_dir, name)).exists():
        return read_checkpoint(path)
    latest = read_latest(run_dir) if name == "best" else None
    if latest is not None and not latest["config"]["evaluator"]["enabled"]:
        return latest
    others = sorted(other.stem for other in path.parent.glob("*.pt"))
    advice = f"Try checkpoint {', '.join(map(repr, others))}." if others else "Is it a run folder?"
    raise RunError(f"{run_dir} has no checkpoints/{name}.pt. {advice}")


def restore_model(checkpoint: dict[str, Any]) -> Model:
    """Rebuild the model of a single agent, for a command that has no use for several."""
    model = restore_networks(checkpoint)
    if not isinstance(model, Model):
        raise ConfigError("That run trained several agents, and this command needs a single one.")
    return model


def restore_networks(checkpoint: dict[str, Any]) -> Networks:
    layout = layout_from_plain(checkpoint["spaces"])
    with torch_threads(1):
        model = build_networks(validate(checkpoint["config"]), layout)
    try:
        model.load_state_dict(checkpoint["model"])
    except RuntimeError as error:
        raise RunError(f"The weights do not fit the model that the config names. {error}") from None
    return model
