"""The networks of several agents: an ordinary model for each group, and a pool of past actors."""

import copy
from dataclasses import replace

import torch
from gymnasium import spaces
from torch import Tensor, nn

from pipeline.config.schema import Config
from pipeline.models.actor import Actor
from pipeline.models.lineup import Lineup
from pipeline.models.model import Model
from pipeline.spaces.game import ID_KEY, STATE_KEY, GameLayout, Group


class GameModel(nn.Module):
    def __init__(self, config: Config, layout: GameLayout, models: list[Model]) -> None:
        """`models` has one for each of the layout's groups."""
        super().__init__()
        assert config.env.agents is not None
        self.layout = layout
        self.models = models
        self.groups = nn.ModuleList(models)
        self.pool = Pool(models, config.env.agents.pool_size) if layout.is_competitive else None

    @property
    def device(self) -> torch.device:
        return self.models[0].device

    @property
    def actors(self) -> list[Actor]:
        return [model.actor for model in self.models]

    @property
    def actor(self) -> Lineup:
        """Every agent, played by its group's present actor."""
        return Lineup(self.layout, self.actors)

    def snapshot(self) -> dict[str, Tensor]:
        return {key: value.to("cpu", copy=True) for key, value in self.state_dict().items()}


class Pool(nn.Module):
    """Past actors, spread evenly over the run from its first step on.

    When it is full, every second snapshot goes, and snapshots come half as often. It is part of
    the model, so every checkpoint, collector and evaluator has it.
    """

    size: Tensor
    interval: Tensor  # updates between snapshots
    updates: Tensor

    def __init__(self, models: list[Model], capacity: int) -> None:
        super().__init__()
        # An actor gets its distribution from its model, so it is copied along with that.
        self._actors = [[copy.deepcopy(model).actor for model in models] for _ in range(capacity)]
        self.slots = nn.ModuleList(nn.ModuleList(actors) for actors in self._actors)
        self.slots.requires_grad_(False)
        self.register_buffer("size", torch.tensor(1))
        self.register_buffer("interval", torch.tensor(1))
        self.register_buffer("updates", torch.tensor(0))

    @property
    def snapshots(self) -> list[list[Actor]]:
        """Each has an actor for each group. The oldest comes first."""
        return self._actors[: int(self.size)]

    def count_update(self, actors: list[Actor]) -> None:
        """Call this after each update. It takes a snapshot if one is due."""
        self.updates += 1
        if self.updates < self.size * self.interval:
            return
        if self.size == len(self._actors):
            kept = self._actors[::2]
            for slot, snapshot in enumerate(kept):
                self._write(slot, snapshot)
            self.size.fill_(len(kept))
            self.interval *= 2
        if self.updates >= self.size * self.interval:
            self._write(int(self.size), actors)
            self.size += 1

    def _write(self, slot: int, actors: list[Actor]) -> None:
        for target, source in zip(self._actors[slot], actors, strict=True):
            target.load_state_dict(source.state_dict())


def group_config(config: Config, group: Group) -> Config:
    """Return the run's config with the keys that this group's actor and critic read."""
    own = group.own.observation_space
    whole = group.layout.observation_space
    assert isinstance(own, spaces.Dict) and isinstance(whole, spaces.Dict)
    own_keys = tuple(map(str, own.spaces))
    identity = (ID_KEY,) if ID_KEY in whole.spaces else ()
    state = (STATE_KEY,) if STATE_KEY in whole.spaces else ()
    model = replace(config.model, actor_keys=(*(config.model.actor_keys or own_keys), *identity))
    if config.policy.has_critic:
        critic_keys = (*(config.model.critic_keys or own_keys), *identity, *state)
        model = replace(model, critic_keys=critic_keys)
    return replace(config, model=model)
