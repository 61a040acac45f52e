"""How an env with several agents is laid out: as one record for a manager, and as rows for a model.

An env manager sees one env, whose observation is the bytes of a record and whose action is a tuple
with a part for each agent. A group's networks see one row for each of the group's agents.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.spaces.layout import Fault, Layout
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.spaces.tree import space_from_plain, space_to_plain

OWN_KEY = "observation"  # holds an agent's observation, if that is no Dict
ID_KEY = "agent_id"  # an agent's place in its group
STATE_KEY = "global_state"  # what only a central critic reads

Members = tuple[int, ...]  # positions in the env's `possible_agents`


class Group(NamedTuple):
    """Agents that share their networks."""

    name: str
    members: Members
    own: Layout  # of what one of them observes
    layout: Layout  # of that, its id and the global state


class Roster(NamedTuple):
    """Who the agents are, and what each observes and does."""

    names: tuple[str, ...]
    layouts: tuple[Layout, ...]  # each of a Dict observation
    is_turn_based: bool
    has_central_critic: bool
    state_space: spaces.Space | None  # None if the critic reads all the observations instead


class _RecordSpace(spaces.Box):
    """The bytes of a record. In a message, it shows what they hold."""

    def __init__(self, roster: Roster, size: int) -> None:
        super().__init__(0, 255, (1, 1, size), np.uint8)
        self._roster = roster

    def __repr__(self) -> str:
        pairs = zip(self._roster.names, self._roster.layouts, strict=True)
        return ", ".join(f"{name}: {layout.observation_space}" for name, layout in pairs)


class GameLayout(Layout):
    def __init__(
        self, roster: Roster, groups: dict[str, Members], teams: Sequence[Members]
    ) -> None:
        self.roster = roster
        self.names = roster.names
        self.teams = tuple(teams)
        self.state_layout: Layout | None = None
        if roster.state_space is not None:
            self.state_layout = Layout(
                spaces.Dict({STATE_KEY: roster.state_space}), spaces.Discrete(1)
            )
        self.groups = tuple(self._group(name, members) for name, members in groups.items())
        self.record = self._record_dtype()
        edges = np.cumsum([0, *(layout.codec.width for layout in roster.layouts)])
        self.action_columns = [np.arange(edges[i], edges[i + 1]) for i in range(len(roster.names))]
        actions = spaces.Tuple(layout.codec.space for layout in roster.layouts)
        super().__init__(_RecordSpace(roster, self.record.itemsize), actions)

    @property
    def is_competitive(self) -> bool:
        return len(self.teams) > 1

    def records(self, obs: Arrays) -> np.ndarray:
        """View a manager's batch of observations as (N,) records."""
        return np.ascontiguousarray(obs[OWN_KEY]).reshape(-1).view(self.record)

    def blank_record(self) -> np.ndarray:
        """Return one record in which nobody acts, and whose every value a network can read."""
        record = np.zeros(1, self.record)
        for name, layout in self._parts_of_record().items():
            for field in layout.fields:
                if field.kind == "category":
                    record[name][field.key] = field.space.start
            if layout.masks:
                record[name][MASK_KEY] = True
        return record

    def rows(
        self, records: np.ndarray, group: Group, members: Members, keys: Sequence[str]
    ) -> Arrays:
        """Return these keys of the group's layout, with a row for each member in each env."""
        rows = {}
        for key in keys:
            if key in group.own.keys:
                values = np.stack([records[str(agent)][key] for agent in members], axis=1)
                rows[key] = values.reshape(len(records) * len(members), *values.shape[2:])
            elif key == ID_KEY:
                rows[key] = np.tile([group.members.index(agent) for agent in members], len(records))
            elif self.state_layout is not None:
                rows[key] = records[STATE_KEY][key].repeat(len(members), axis=0)
            else:
                _, agent, own_key = key.split("/", 2)
                rows[key] = records[agent][own_key].repeat(len(members), axis=0)
        return rows

    def rewards(self, obs: Arrays, members: Members) -> np.ndarray:
        """Return the members' mean reward in the step that led to these observations."""
        return self.records(obs)["reward"][:, members].mean(axis=1)

    def find_fault(self, arrays: Arrays, acting: np.ndarray | None) -> Fault | None:
        records = self.records(arrays)
        for agent, layout in enumerate(self.roster.layouts):
            has_turn = None if acting is None else acting & records["acting"][:, agent]
            if fault := layout.find_fault(fields_of(records[str(agent)]), has_turn):
                return Fault(fault.row, f"{fault.what} for {self.names[agent]}")
        if self.state_layout is None:
            return None
        return self.state_layout.find_fault(fields_of(records[STATE_KEY]), None)

    def has_form_of(self, other: Layout) -> bool:
        if not isinstance(other, GameLayout) or self.names != other.names:
            return False
        return self.record == other.record and self.parts == other.parts

    def fits_weights_for(self, other: Layout) -> bool:
        if not isinstance(other, GameLayout) or len(self.groups) != len(other.groups):
            return False
        return all(
            ours.members == theirs.members and ours.layout.fits_weights_for(theirs.layout)
            for ours, theirs in zip(self.groups, other.groups, strict=True)
        )

    def arranged_like(self, trained: Layout) -> Layout:
        if not isinstance(trained, GameLayout) or not self.has_form_of(trained):
            return self
        groups = {group.name: group.members for group in trained.groups}
        return GameLayout(self.roster, groups, trained.teams)

    def to_plain(self) -> dict[str, Any]:
        roster = self.roster
        game = {
            "names": list(roster.names),
            "layouts": [layout.to_plain() for layout in roster.layouts],
            "is_turn_based": roster.is_turn_based,
            "has_central_critic": roster.has_central_critic,
            "state_space": None
            if roster.state_space is None
            else space_to_plain(roster.state_space),
            "groups": {group.name: list(group.members) for group in self.groups},
            "teams": [list(team) for team in self.teams],
        }
        return super().to_plain() | {"game": game}

    def _group(self, name: str, members: Members) -> Group:
        roster = self.roster
        own = roster.layouts[members[0]]
        assert isinstance(own.observation_space, spaces.Dict)
        items = list(own.observation_space.items())
        if len(members) > 1:
            items.append((ID_KEY, spaces.Discrete(len(members))))
        if roster.state_space is not None:
            items.append((STATE_KEY, roster.state_space))
        elif roster.has_central_critic:
            items.append((STATE_KEY, spaces.Tuple(map(_without_mask, roster.layouts))))
        return Group(name, members, own, own.with_observations(spaces.Dict(items)))

    def _parts_of_record(self) -> dict[str, Layout]:
        parts = {str(agent): layout for agent, layout in enumerate(self.roster.layouts)}
        if self.state_layout is not None:
            parts[STATE_KEY] = self.state_layout
        return parts

    def _record_dtype(self) -> np.dtype:
        """An agent's part holds its latest observation. The other columns are of the last step."""
        each = (len(self.names),)
        columns: list[Any] = [(name, part.dtype) for name, part in self._parts_of_record().items()]
        columns += [
            ("reward", np.float64, each),
            ("acting", bool, each),  # it is this agent's turn
            ("terminated", bool, each),
            ("truncated", bool, each),
        ]
        return np.dtype(columns, align=True)


def layout_from_plain(plain: dict[str, Any]) -> Layout:
    """Rebuild a checkpoint's layout, of one agent or of several."""
    if "game" not in plain:
        return Layout.from_plain(plain)
    game = plain["game"]
    roster = Roster(
        names=tuple(game["names"]),
        layouts=tuple(map(Layout.from_plain, game["layouts"])),
        is_turn_based=game["is_turn_based"],
        has_central_critic=game["has_central_critic"],
        state_space=None if game["state_space"] is None else space_from_plain(game["state_space"]),
    )
    groups = {name: tuple(members) for name, members in game["groups"].items()}
    return GameLayout(roster, groups, [tuple(team) for team in game["teams"]])


def as_dict(observation: object) -> dict:
    """Return an agent's observation in the form that its layout reads."""
    return observation if isinstance(observation, dict) else {OWN_KEY: observation}


def fields_of(records: np.ndarray) -> Arrays:
    return {key: records[key] for key in records.dtype.names or ()}


def _without_mask(layout: Layout) -> spaces.Dict:
    assert isinstance(layout.observation_space, spaces.Dict)
    return spaces.Dict([item for item in layout.observation_space.items() if item[0] != MASK_KEY])
