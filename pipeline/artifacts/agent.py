"""A trained agent, from its checkpoint alone."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.artifacts.checkpoints import checkpoint_path, read_checkpoint, read_latest
from pipeline.config.validate import validate
from pipeline.errors import ConfigError, EnvError, RunError, suggest
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model
from pipeline.models.compute import torch_threads
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout

CHECKPOINT_NAMES = ("best", "last", "previous")


class Agent:
    """Takes one observation at a time, just as the env returns it."""

    def __init__(self, model: ActorCritic) -> None:
        self._model, self._layout = model, model.layout
        self.reset()

    def reset(self) -> None:
        """Clear the recurrent state. Call it when an episode begins."""
        self._hidden = self._model.initial_hidden(1)

    @torch.no_grad()
    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The greedy action, ready for `env.step`.

        If the env offers its mask by a method, pass `env.action_masks()` as `action_mask`.
        """
        inputs = self._inputs(obs, action_mask, masked=True)
        distribution, self._hidden = self._model.act(inputs, self._hidden)
        return self._layout.codec.for_each(distribution.mode().numpy())[0]

    @torch.no_grad()
    def value(self, obs: Any, action_mask: Any = None) -> float:
        """The expected discounted return, in the env's own reward units. Changes no state."""
        model = self._model
        if not model.has_value:
            raise ConfigError("This agent's model has no critic, as with policy.baseline=false.")
        inputs = self._inputs(obs, action_mask, masked=model.outputs_q_values)
        return float(model.value(inputs, self._hidden) * model.value_unit * model.reward_unit)

    def _inputs(self, obs: Any, action_mask: Any, masked: bool) -> Observations:
        layout = self._layout
        if masked and layout.masks_by_method and action_mask is None:
            raise EnvError(
                "This agent was trained with the env's action_masks(): pass "
                "action_mask=env.unwrapped.action_masks() with each observation."
            )
        if action_mask is not None and not layout.masks_by_method:
            raise EnvError("action_mask is only for agents whose env has an action_masks() method.")
        arrays = layout.read(obs, action_mask) if masked else layout.read_fields(obs)
        batch = layout.cast({key: array[None] for key, array in arrays.items()})
        if fault := layout.find_fault(batch, np.ones(1, bool) if masked else None):
            raise EnvError(f"The agent was given {fault[1]}.")
        return self._model.inputs(batch)


def open_checkpoint(run_dir: str | Path, name: str) -> dict[str, Any]:
    run_dir = Path(run_dir).expanduser()
    if name not in CHECKPOINT_NAMES:
        raise ConfigError(f"Unknown checkpoint '{name}'. {suggest(name, CHECKPOINT_NAMES)}")
    if name == "last" and (latest := read_latest(run_dir)) is not None:
        return latest
    if not checkpoint_path(run_dir, name).exists():
        unscored = checkpoint_path(run_dir, "last").exists()
        advice = "Try checkpoint 'last'." if unscored else "Is it a run folder?"
        raise RunError(f"{run_dir} has no checkpoints/{name}.pt. {advice}")
    return read_checkpoint(checkpoint_path(run_dir, name))


def restore_model(checkpoint: dict[str, Any]) -> ActorCritic:
    with torch_threads(1):
        model = build_model(validate(checkpoint["config"]), Layout.from_plain(checkpoint["spaces"]))
    model.load_state_dict(checkpoint["model"])
    return model
