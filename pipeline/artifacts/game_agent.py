"""The trained agents of a PettingZoo env, which take and give dicts by name."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from pipeline.artifacts.agent import Agent, batch_shape
from pipeline.errors import ConfigError, EnvError, suggest
from pipeline.models.game import GameModel
from pipeline.spaces.game import ID_KEY, as_dict


class GameAgent:
    """Each agent acts on its own observation alone, and has its own hidden state."""

    def __init__(self, model: GameModel, samples: bool = False) -> None:
        layout = model.layout
        self.samples = samples
        self.names = layout.names
        self._has_central_critic = layout.roster.has_central_critic
        self._agents = {}
        self._places = {}  # each one's model, and its id within its group
        for group, own in zip(layout.groups, model.models, strict=True):
            for place, agent in enumerate(group.members):
                self._agents[layout.names[agent]] = Agent(own)
                self._places[layout.names[agent]] = (own, place)

    def reset(self, ended: Any = None) -> None:
        """Clear all hidden state when an episode begins: in a batch, where `ended` is true."""
        for agent in self._agents.values():
            agent.reset(ended)

    def act(
        self,
        obs: Mapping[Hashable, Any],
        action_mask: Mapping[Hashable, Any] | None = None,
        *,
        sample: bool | None = None,
    ) -> dict[Hashable, Any]:
        """Return `{name: action}` for just the names in `obs`, as `Agent.act` would for each.

        If masks come in `info`, pass them by name as `action_mask`.
        """
        sample = self.samples if sample is None else sample
        actions = {}
        for name, inputs in self._inputs(obs).items():
            agent = self._agents[str(name)]
            if action_mask is not None and name in action_mask:
                actions[name] = agent.act(inputs, action_mask[name], sample=sample)
            else:
                actions[name] = agent.act(inputs, sample=sample)
        return actions

    def value(self, obs: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return each named agent's expected discounted return, in the env's own units."""
        if self._has_central_critic:
            raise ConfigError(
                "A central critic needs more than an agent's own observation. For value(), train "
                "with env.agents.central_critic=false."
            )
        inputs = self._inputs(obs, for_critic=True)
        return {name: self._agents[str(name)].value(own) for name, own in inputs.items()}

    def _inputs(
        self, obs: Mapping[Hashable, Any], for_critic: bool = False
    ) -> dict[Hashable, dict]:
        if not isinstance(obs, Mapping):
            raise EnvError(f"This run has several agents: pass {{'{self.names[0]}': observation}}.")
        inputs = {}
        for name, observation in obs.items():
            if str(name) not in self._agents:
                raise EnvError(
                    f"Pass {{name: observation}}. No agent is called {name!r}. "
                    + suggest(name, self.names)
                )
            own = as_dict(observation)
            model, place = self._places[str(name)]
            layout = model.actor.layout
            if for_critic and model.value_layout is not None:
                layout = model.value_layout
            inputs[name] = own | {ID_KEY: np.full(batch_shape(layout, own), place)}
        return inputs
