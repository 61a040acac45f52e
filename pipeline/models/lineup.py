"""A player for each agent of a game. Together they stand in for an actor in an evaluation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.models.actor import Actor, reset_hidden
from pipeline.models.random_actor import RandomActor
from pipeline.spaces.game import GameLayout, Group, Members
from pipeline.spaces.observations import Arrays

Players = Sequence[Actor | RandomActor]  # one for each group


class Opponents(NamedTuple):
    """Who plays the agents outside `team`. They always sample, or all games might be one."""

    team: Members
    players: Players
    generator: torch.Generator


class _Seat(NamedTuple):
    agent: int
    group: Group
    player: Actor | RandomActor
    generator: torch.Generator | None  # an opponent's


class _Choice(NamedTuple):
    columns: np.ndarray  # of the joint action
    distribution: Any
    generator: torch.Generator | None  # an opponent's


class JointChoice:
    """The distributions of the agents that have a turn in any env."""

    def __init__(self, shape: tuple[int, int], choices: list[_Choice]) -> None:
        self._shape = shape
        self._choices = choices

    def mode(self) -> Tensor:
        return self.sample(None)

    def sample(self, generator: torch.Generator | None) -> Tensor:
        actions = torch.zeros(self._shape)
        for columns, distribution, own_generator in self._choices:
            noise = generator if own_generator is None else own_generator
            rows = distribution.mode() if noise is None else distribution.sample(noise)
            actions[:, columns] = rows.float().cpu()
        return actions


class Lineup:
    """An agent's hidden state moves only on its own turns."""

    def __init__(
        self, layout: GameLayout, players: Players, opponents: Opponents | None = None
    ) -> None:
        self._layout = layout
        self._seats: list[_Seat] = []
        for index, group in enumerate(layout.groups):
            for agent in group.members:
                if opponents is None or agent in opponents.team:
                    seat = _Seat(agent, group, players[index], generator=None)
                else:
                    seat = _Seat(agent, group, opponents.players[index], opponents.generator)
                self._seats.append(seat)

    def inputs(self, raw: Arrays) -> np.ndarray:
        return self._layout.records(raw)

    def initial_hidden(self, count: int) -> list[Tensor]:
        return [seat.player.initial_hidden(count) for seat in self._seats]

    def act(self, records: np.ndarray, hidden: list[Tensor]) -> tuple[JointChoice, list[Tensor]]:
        layout = self._layout
        has_left = records["terminated"] | records["truncated"]
        choices = []
        next_hidden = []
        for (agent, group, player, generator), state in zip(self._seats, hidden, strict=True):
            state = reset_hidden(state, has_left[:, agent].copy())
            acting = records["acting"][:, agent]
            if acting.any():
                inputs: Any = player.inputs(
                    layout.rows(records, group, (agent,), player.layout.keys)
                )
                distribution, moved = player.act(inputs, state)
                choices.append(_Choice(layout.action_columns[agent], distribution, generator))
                has_turn = torch.tensor(acting[:, None].copy(), device=state.device)
                state = torch.where(has_turn, moved, state)
            next_hidden.append(state)
        return JointChoice((len(records), layout.codec.width), choices), next_hidden


def random_players(layout: GameLayout) -> list[RandomActor]:
    return [RandomActor(group.own) for group in layout.groups]
