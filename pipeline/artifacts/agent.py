"""A trained agent, which takes an env's own observations and gives its actions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.errors import ConfigError, EnvError
from pipeline.models.actor import reset_hidden
from pipeline.models.model import Model
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.tree import pick

_OMITTED = object()  # None is a mask: it allows everything


class Agent:
    """Takes an observation just as the env returns it, or a batch just as a vector env does."""

    def __init__(self, model: Model, samples: bool = False, is_clone: bool = False) -> None:
        self.samples = samples
        self._is_clone = is_clone
        self._model = model
        self._actor = model.actor
        self.reset()

    def reset(self, ended: Any = None) -> None:
        """Clear the hidden state when an episode begins: in a batch, where `ended` is true."""
        if ended is None:
            # The actor's columns, and then the critic's. The next observation gives the rows.
            self._hidden = self._no_hidden(0)
        elif len(self._hidden):
            self._hidden = reset_hidden(self._hidden, np.asarray(ended, bool))

    @torch.no_grad()
    def act(self, obs: Any, action_mask: Any = _OMITTED, *, sample: bool | None = None) -> Any:
        """Return the action for `env.step`: greedy, unless the run scored the sampling agent.

        `sample` chooses between the two. Sampling draws from torch's global generator.
        If the env's mask is not in the observation, pass `env.action_masks()` or
        `info.get("action_mask")` as `action_mask`. Only the actor's keys are needed.
        """
        actor = self._actor
        sample = self.samples if sample is None else sample
        if sample and not self._model.has_probabilities:
            raise ConfigError("This agent has values and no probabilities, so it cannot sample.")
        batch = batch_shape(actor.layout, obs)
        inputs = self._inputs(actor.layout, obs, batch, self._checked_mask(action_mask))
        hidden = self._hidden_for(batch)
        distribution, actor_hidden = actor.act(inputs, hidden[:, : actor.hidden_size])
        critic_hidden = self._next_critic_hidden(obs, batch, hidden[:, actor.hidden_size :])
        self._hidden = torch.cat([actor_hidden, critic_hidden], dim=1)
        rows = distribution.sample(torch.default_generator) if sample else distribution.mode()
        codec = actor.layout.codec
        return codec.for_batch(rows.numpy()) if batch else codec.for_each(rows.numpy())[0]

    @torch.no_grad()
    def value(self, obs: Any, action_mask: Any = _OMITTED) -> Any:
        """Return the expected discounted return, in the env's own units. This changes no state."""
        model = self._model
        if model.value_layout is None:
            raise ConfigError("This agent's model has no critic, as with policy.baseline=false.")
        if self._is_clone:
            raise ConfigError("A clone's critic is untrained. Fine-tune it with init_from first.")
        batch = batch_shape(model.value_layout, obs)
        mask = _OMITTED
        if not model.has_probabilities:  # its value is that of the best valid action
            mask = self._checked_mask(action_mask)
        elif action_mask is not _OMITTED:
            self._require_mask_in_use(action_mask)
        inputs = self._inputs(model.value_layout, obs, batch, mask)
        hidden = self._hidden_for(batch)
        if hidden.isnan().any():
            raise EnvError(
                "This agent's critic is recurrent, so value() needs every act() of the episode to "
                "have been given the critic's keys too."
            )
        values = model.units.critic_to_env(model.value(inputs, hidden))
        return values.numpy() if batch else float(values)

    def _no_hidden(self, count: int) -> Tensor:
        return torch.zeros(count, self._actor.hidden_size + self._model.critic_hidden_size)

    def _hidden_for(self, batch: tuple[int, ...]) -> Tensor:
        count = batch[0] if batch else 1
        if not self._hidden.numel():
            return self._no_hidden(count)
        if len(self._hidden) != count:
            raise EnvError(
                f"This recurrent agent is playing {len(self._hidden)} episodes, and was given "
                f"{count} observations. Call reset() first."
            )
        return self._hidden

    def _next_critic_hidden(self, obs: Any, batch: tuple[int, ...], hidden: Tensor) -> Tensor:
        """NaN marks a state that has missed a step, until its episode ends."""
        layout = self._model.value_layout
        if layout is None or not hidden.shape[1]:
            return hidden
        try:
            inputs = self._inputs(layout, obs, batch, _OMITTED)
        except EnvError:
            return torch.full_like(hidden, torch.nan)
        return self._model.next_critic_hidden(inputs, hidden)

    def _checked_mask(self, mask: Any) -> Any:
        """Return the mask that comes beside the observation, or None if there is none."""
        layout = self._actor.layout
        may_be_none = layout.masks_in_info or layout.masks_may_lapse
        is_forgotten = mask is _OMITTED or (mask is None and not may_be_none)
        if layout.masks_by_method and is_forgotten:
            way = "env.unwrapped.action_masks()"
            if layout.masks_in_info:
                way = 'info.get("action_mask")'
            raise EnvError(
                f"This agent was trained with a mask: pass action_mask={way} with each observation."
            )
        if mask is _OMITTED:
            return None
        self._require_mask_in_use(mask)
        return mask

    def _require_mask_in_use(self, mask: Any) -> None:
        if mask is not None and not self._actor.layout.masks_by_method:
            raise EnvError(
                "action_mask is only for agents whose env has an action_masks() method, "
                "or a mask in its info."
            )

    def _inputs(self, layout: Layout, obs: Any, batch: tuple[int, ...], mask: Any) -> Observations:
        """Read, check and normalise the layout's keys. With `mask` omitted, read no mask."""
        acting = None
        if mask is _OMITTED:
            arrays = layout.read_fields(obs, batch)
        else:
            arrays = layout.read(obs, mask, batch)
            acting = np.ones(batch or 1, bool)
        if not batch:
            arrays = {key: array[None] for key, array in arrays.items()}
        arrays = layout.cast(arrays)
        if fault := layout.find_fault(arrays, acting):
            raise EnvError(f"The agent was given {fault[1]}.")
        return self._actor.inputs(arrays)


def batch_shape(layout: Layout, obs: Any) -> tuple[int, ...]:
    """Return (N,) for a batch, and () for one observation."""
    field = layout.fields[0]
    try:
        shape = np.shape(pick(obs, field.path, "observation"))
    except ValueError:  # ragged, which reading it will report
        return ()
    return shape[:1] if shape[1:] == field.space.shape else ()
