"""A trained agent, from its checkpoint alone."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.config.validate import validate
from pipeline.errors import ConfigError, EnvError, RunError, suggest
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model
from pipeline.models.compute import torch_threads
from pipeline.rl.data import Observations
from pipeline.runs.checkpoints import checkpoint_path, read_checkpoint, read_latest
from pipeline.spaces.layout import Layout

CHECKPOINT_NAMES = ("best", "last", "previous")


class Agent:
    """Takes one observation at a time, just as the env returns it."""

    def __init__(self, model: ActorCritic) -> None:
        self._model, self._layout = model, model.layout
        self.reset()

    def reset(self) -> None:
        """Clear the memory. Call it when an episode begins."""
        self._memory = self._model.blank_memory(1)

    @torch.no_grad()
    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The greedy action, ready for `env.step`.

        If the env offers its mask by a method, pass `env.action_masks()` as `action_mask`.
        """
        if self._layout.masks_by_method != (action_mask is not None):
            raise EnvError(
                "This agent was trained with the env's action_masks(): call "
                "act(obs, action_mask=env.unwrapped.action_masks())."
                if action_mask is None
                else "action_mask is only for agents whose env has an action_masks() method."
            )
        inputs = self._inputs(self._layout.read(obs, action_mask), acting=np.ones(1, bool))
        distribution, self._memory = self._model.act(inputs, self._memory)
        return self._layout.codec.for_each(distribution.mode().numpy())[0]

    @torch.no_grad()
    def value(self, obs: Any) -> float:
        """The expected discounted return, in the env's own reward units. Leaves the memory."""
        model = self._model
        if not model.has_value:
            raise ConfigError(
                "This agent has no critic: it was trained with policy.baseline=false."
            )
        inputs = self._inputs({field.key: field.read(obs) for field in self._layout.fields}, None)
        return float(model.value(inputs, self._memory) * model.value_unit * model.reward_unit)

    def _inputs(self, arrays: dict[str, np.ndarray], acting: np.ndarray | None) -> Observations:
        batch = self._layout.cast({key: array[None] for key, array in arrays.items()})
        if fault := self._layout.find_fault(batch, acting):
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
