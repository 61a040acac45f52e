"""`init_from`: another run's weights and normalisers, for a new run to start from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pipeline.artifacts.checkpoints import DamagedCheckpointError, read_checkpoint, read_latest
from pipeline.artifacts.saved_models import read_named
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides
from pipeline.config.stored import changed_settings
from pipeline.errors import ConfigError
from pipeline.models.build import Networks
from pipeline.spaces.game import GameLayout, Members, layout_from_plain
from pipeline.spaces.layout import Layout
from pipeline.spaces.selection import select_keys

_SHAPING_KEYS = (
    "model.",
    "env.norm_obs",
    "env.agents.pool_size",
    "policy.type",
    "policy.dueling",
    "policy.baseline",
    "policy.n_atom",
)
_HARMLESS_KEYS = ("model.log_sigma_init", "model.type", "model.unroll_len", "env.norm_obs_epsilon")


def read_start(name: str) -> dict[str, Any]:
    """Read it from a run folder's best agent, or from one checkpoint file."""
    if not (path := Path(name)).exists():
        raise ConfigError(f"init_from: there is no run folder {path}.")
    start = read_checkpoint(path) if path.is_file() else read_named(path, "best")
    run_dir = path.absolute().parent.parent if path.parent.name == "checkpoints" else path
    try:
        latest = start if "training" in start else read_latest(run_dir)
    except DamagedCheckpointError:
        latest = None
    learner: dict[str, Any] = {"policy": {}}
    is_clone = "imitation" in start
    if latest is not None and "training" in latest and not is_clone:
        learner = latest["training"]["learner"]
    kept = {key: start[key] for key in ("config", "spaces", "model")} | {"is_clone": is_clone}
    return kept | {"learner": {key: part for key, part in learner.items() if key != "replay"}}


def load_start(start: dict[str, Any], model: Networks, launch: Launch) -> None:
    config = launch.config
    theirs = layout_from_plain(start["spaces"])
    ours = model.layout
    if isinstance(ours, GameLayout) and isinstance(theirs, GameLayout):
        _require_same_arrangement(theirs, ours, config.init_from)
    if not ours.fits_weights_for(theirs):
        raise ConfigError(
            f"init_from: the shapes differ. The agent in {config.init_from} observes "
            f"{theirs.observation_space} and acts in {theirs.codec.space}, but {config.env.id} has "
            f"{ours.observation_space} and {ours.codec.space}."
        )
    if not np.allclose(_action_units(theirs), _action_units(ours), rtol=1e-6, atol=0):
        raise ConfigError(
            f"init_from: the agent in {config.init_from} acts in {theirs.codec.space}, and "
            f"{config.env.id} in {ours.codec.space}, so each of its actions would mean something "
            "else. Give the env the agent's bounds; or, to stretch its actions on purpose, add "
            "gymnasium.wrappers.RescaleAction with those bounds to env.wrappers."
        )
    changes = changed_settings(start["config"], launch.stored)
    if _changes_meaning(changes, ours) or not _takes_weights(model, start["model"]):
        settings = as_overrides(_shaping_settings(start["config"], launch.stored))
        raise ConfigError(
            f"init_from: the network in {config.init_from} has another shape than this run's. "
            f"It was trained with {' '.join(settings) or 'other layers in its encoder'}"
        )


def _shaping_settings(then: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """Return the earlier values of the keys that may have given the network another shape."""
    old = {key: value for key, (value, _) in changed_settings(then, now).items()}
    if now["policy"].get("n_atom") and "n_atom" not in then["policy"]:
        old["policy.n_atom"] = None
    shaping = [key for key in old if key.startswith(_SHAPING_KEYS) and key not in _HARMLESS_KEYS]
    if not shaping and "model.type" in old:
        shaping = ["model.type"]
    return {key: old[key] for key in shaping}


def _require_same_arrangement(theirs: GameLayout, ours: GameLayout, source: str | None) -> None:
    """Refuse the same agents under settings that give them other networks."""
    if theirs.names != ours.names:
        return

    def listed(sets: Iterable[Members]) -> list[list[str]]:
        return [[theirs.names[agent] for agent in members] for members in sets]

    settings: dict[str, object] = {}
    if theirs.roster.has_central_critic != ours.roster.has_central_critic:
        settings["env.agents.central_critic"] = theirs.roster.has_central_critic
    if theirs.is_competitive != ours.is_competitive:
        settings["env.agents.teams"] = listed(theirs.teams)
    groups = [group.members for group in theirs.groups]
    if groups != [group.members for group in ours.groups]:
        settings["env.agents.groups"] = listed(groups)
    if settings:
        raise ConfigError(
            f"init_from: the agents in {source} have other networks than this run's. They were "
            f"trained with {' '.join(as_overrides(settings))}"
        )


def _changes_meaning(changes: dict[str, tuple[Any, Any]], layout: Layout) -> bool:
    """Say whether weights of the same shape would compute something else."""
    layouts = [group.own for group in layout.groups] if isinstance(layout, GameLayout) else [layout]
    for key in changes.keys() & {"model.actor_keys", "model.critic_keys"}:
        for own in layouts:
            then, now = (select_keys(own, keys, key).keys for keys in changes[key])
            if then != now:
                return True
    return "model.activation" in changes


def _takes_weights(model: Networks, weights: dict[str, Tensor]) -> bool:
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        return False
    return True


def _action_units(layout: Layout) -> np.ndarray:
    return np.stack([layout.codec.scale, layout.codec.offset])
