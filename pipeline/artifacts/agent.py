"""A trained agent, from its checkpoint alone."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.artifacts.checkpoints import checkpoint_path, read_checkpoint, read_latest
from pipeline.config.agent_config import agent_config
from pipeline.config.validate import validate
from pipeline.errors import ConfigError, EnvError, RunError, suggest
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model
from pipeline.models.compute import torch_threads
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.tree import pick

CHECKPOINT_NAMES = ("best", "last", "previous")
_OMITTED = object()  # None is a mask: it allows everything


class Agent:
    """Takes an observation just as the env returns it, or a batch just as a vector env does."""

    def __init__(self, model: ActorCritic, samples: bool = False) -> None:
        self.samples = samples
        self._model, self._layout = model, model.layout
        self.reset()

    def reset(self, ended: Any = None) -> None:
        """Clear the recurrent state when an episode begins: in a batch, where `ended` is true."""
        if ended is None:
            self._hidden = self._model.initial_hidden(0)  # the next observation gives the size
        elif len(self._hidden):
            self._hidden = self._model.reset_hidden(self._hidden, np.asarray(ended, bool))

    @torch.no_grad()
    def act(self, obs: Any, action_mask: Any = _OMITTED, *, sample: bool | None = None) -> Any:
        """The action, ready for `env.step`: greedy, unless the run scored the sampling agent.

        `sample` chooses between the two. Sampling draws from torch's global generator.
        If the env's mask is not in the observation, pass `env.action_masks()` or
        `info.get("action_mask")` as `action_mask`.
        """
        sample = self.samples if sample is None else sample
        if sample and self._model.outputs_q_values:
            raise ConfigError("This agent has values and no probabilities, so it cannot sample.")
        batch = self._batch_shape(obs)
        inputs = self._inputs(obs, action_mask, batch, masked=True)
        distribution, self._hidden = self._model.act(inputs, self._hidden_for(batch))
        rows = distribution.sample(torch.default_generator) if sample else distribution.mode()
        codec = self._layout.codec
        return codec.for_batch(rows.numpy()) if batch else codec.for_each(rows.numpy())[0]

    @torch.no_grad()
    def value(self, obs: Any, action_mask: Any = _OMITTED) -> Any:
        """The expected discounted return, in the env's own reward units. Changes no state."""
        model, batch = self._model, self._batch_shape(obs)
        if not model.has_value:
            raise ConfigError("This agent's model has no critic, as with policy.baseline=false.")
        inputs = self._inputs(obs, action_mask, batch, masked=model.outputs_q_values)
        values = model.value(inputs, self._hidden_for(batch)) * model.value_unit * model.reward_unit
        return values.numpy() if batch else float(values)

    def _batch_shape(self, obs: Any) -> tuple[int, ...]:
        field = self._layout.fields[0]
        try:
            shape = np.shape(pick(obs, field.path, "observation"))
        except ValueError:  # ragged, which reading it will report
            return ()
        return shape[:1] if shape[1:] == field.space.shape else ()

    def _hidden_for(self, batch: tuple[int, ...]) -> torch.Tensor:
        count = batch[0] if batch else 1
        if not (self._hidden.numel() or len(self._hidden) == count):
            return self._model.initial_hidden(count)
        if len(self._hidden) != count:
            raise EnvError(
                f"This recurrent agent is playing {len(self._hidden)} episodes, and was given "
                f"{count} observations. Call reset() first."
            )
        return self._hidden

    def _inputs(self, obs: Any, mask: Any, batch: tuple[int, ...], masked: bool) -> Observations:
        layout = self._layout
        may_be_none = layout.masks_in_info or layout.masks_may_lapse
        is_forgotten = mask is _OMITTED or (mask is None and not may_be_none)
        if masked and layout.masks_by_method and is_forgotten:
            way = "env.unwrapped.action_masks()"
            if layout.masks_in_info:
                way = 'info.get("action_mask")'
            raise EnvError(
                f"This agent was trained with a mask: pass action_mask={way} with each observation."
            )
        if mask is _OMITTED:
            mask = None
        if mask is not None and not layout.masks_by_method:
            raise EnvError(
                "action_mask is only for agents whose env has an action_masks() method, "
                "or a mask in its info."
            )
        arrays = layout.read(obs, mask, batch) if masked else layout.read_fields(obs, batch)
        arrays = layout.cast(
            {key: array if batch else array[None] for key, array in arrays.items()}
        )
        if fault := layout.find_fault(arrays, np.ones(batch or 1, bool) if masked else None):
            raise EnvError(f"The agent was given {fault[1]}.")
        return self._model.inputs(arrays)


def open_checkpoint(
    run_dir: str | Path, name: str, for_env: bool = False, replaced: Collection[str] = ()
) -> dict[str, Any]:
    """With a `config` from which it is safe to build a model, or with `for_env` its env too.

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
    if latest is not None and not latest["config"]["evaluator"].get("enabled", True):
        return latest
    others = sorted(other.stem for other in path.parent.glob("*.pt"))
    advice = f"Try checkpoint {', '.join(map(repr, others))}." if others else "Is it a run folder?"
    raise RunError(f"{run_dir} has no checkpoints/{name}.pt. {advice}")


def restore_model(checkpoint: dict[str, Any]) -> ActorCritic:
    with torch_threads(1):
        model = build_model(validate(checkpoint["config"]), Layout.from_plain(checkpoint["spaces"]))
    try:
        model.load_state_dict(checkpoint["model"])
    except RuntimeError as error:
        raise RunError(f"The weights do not fit the model that the config names. {error}") from None
    return model
