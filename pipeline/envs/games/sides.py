"""Which agents are on one team, and which share their networks."""

import fnmatch
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.config.schema import AgentsConfig
from pipeline.errors import ConfigError, suggest
from pipeline.spaces.game import Members, Roster

_CLEAR_CORRELATION = 0.3
_CERTAIN_CORRELATION = 0.6  # enough to stop a run
_CLEAR_ERRORS = 3.5  # standard errors; a game of many agents has many pairs
_FEWEST_EPISODES = 8
_FEWEST_EVENTS = 12
_FEWEST_CLASHES = 4
_TELLING_SHARE = 0.1  # of the largest gain or loss
_CLEAR_TIES = 2  # that chance would have given, where there were none
_CERTAIN_TIES = 8
_LONGEST_NAME = 30
_CANCELLED_SHARE = 0.1  # of the returns' variance, which is left in their sum


class RandomPlay(NamedTuple):
    episodes: list[np.ndarray]  # of rewards, as (steps, agents)
    is_turn_based: bool

    @property
    def rewards(self) -> np.ndarray:
        return np.concatenate(self.episodes)

    @property
    def returns(self) -> np.ndarray:
        return np.array([rewards.sum(axis=0) for rewards in self.episodes])

    @property
    def events(self) -> int:
        """How many steps paid any agent something other than its usual reward."""
        rewards = self.rewards
        return int((rewards != np.median(rewards, axis=0)).any(axis=1).sum())

    @property
    def has_enough_events(self) -> bool:
        return self.events >= _FEWEST_EVENTS

    @property
    def early_ends(self) -> np.ndarray:
        """Say for each step whether it ended an episode sooner than the longest."""
        lengths = np.array([len(rewards) for rewards in self.episodes])
        ends = np.zeros(lengths.sum(), bool)
        ends[lengths.cumsum() - 1] = lengths < lengths.max()
        return ends


def arrange(
    roster: Roster, play: RandomPlay, config: AgentsConfig
) -> tuple[dict[str, Members], list[Members], list[str]]:
    """Return the groups by name, the teams, and warnings for the user."""
    notices = []
    if config.teams is not None:
        teams = _named(config.teams, roster.names, "env.agents.teams")
    else:
        teams = find_teams(play)
        if len(teams) == 1 and len(roster.names) > 1 and not play.has_enough_events:
            if roster.is_turn_based and not play.events:
                teams = [(agent,) for agent in teams[0]]
            notices.append(
                "Random play scored too rarely to show the teams, so they are a guess. If it is "
                "wrong, set env.agents.teams."
            )
    if config.groups is None:
        groups = _find_groups(roster, teams)
    else:
        groups = _named(config.groups, roster.names, "env.agents.groups")
        _require_same_spaces(roster, groups)
    return _with_names(groups, roster.names), teams, notices


def find_teams(play: RandomPlay) -> list[Members]:
    likeness = _correlations(play.returns)
    return _split(_opposed(play, likeness), likeness)


def contradicting_teams(
    teams: Sequence[Members], rewards: np.ndarray, terminated: np.ndarray
) -> list[Members] | None:
    """Return the teams that training's (steps, agents) rewards show, if teammates are opposed.

    This asks for more proof than `find_teams`. Agents that merely take rewards from the same
    supply have opposed returns once they are good at it, and may still be a team.
    """
    surprises = _surprises(rewards)
    likeness = _likeness(surprises)
    telling = _TELLING_SHARE * np.abs(surprises).max()  # a small fee is no defeat
    clashes = (surprises > telling).T.astype(float) @ (surprises < -telling)
    opposed = (likeness < -_CERTAIN_CORRELATION) & (clashes + clashes.T >= _FEWEST_CLASHES)
    opposed |= _are_racing(rewards, terminated, _CERTAIN_TIES)
    if not any(opposed[np.ix_(team, team)].any() for team in teams):
        return None
    return _split(opposed | (likeness < -_CLEAR_CORRELATION), likeness)


def _split(opposed: np.ndarray, likeness: np.ndarray) -> list[Members]:
    """Put each agent on the team that it is most like, among those without an opponent of its."""
    teams: list[list[int]] = []
    for agent in range(len(opposed)):
        friendly = [team for team in teams if not opposed[agent, team].any()]
        if friendly:
            max(friendly, key=lambda team: likeness[agent, team].mean()).append(agent)
        else:
            teams.append([agent])
    return [tuple(team) for team in teams]


def _opposed(play: RandomPlay, correlation: np.ndarray) -> np.ndarray:
    """Say for each pair whether one's gain is the other's loss, within a step or an episode."""
    rewards = play.rewards
    surprises = _surprises(rewards)
    opposed = _likeness(surprises) < -_CLEAR_CORRELATION
    opposed |= _are_racing(rewards, play.early_ends, _CLEAR_TIES)
    if np.allclose(rewards.sum(axis=1), 0):  # even if one side always wins
        opposed |= _cosines(rewards) < -_CLEAR_CORRELATION
    if not play.is_turn_based:  # a catch stands out from smooth shaping terms as a jump
        jumps = np.concatenate([np.diff(rewards, axis=0) for rewards in play.episodes])
        loses = (surprises < 0).any(axis=0)  # agents that are paid in turn have opposite jumps too
        opposed |= _is_clearly_negative(_cosines(jumps), len(jumps)) & np.logical_or.outer(
            loses, loses
        )
    episodes = len(play.episodes)
    if episodes >= _FEWEST_EPISODES:
        opposed |= _is_clearly_negative(correlation, episodes)
        # Among many rivals each pair is only weakly opposed, but the returns cancel.
        if play.returns.sum(axis=1).var() < _CANCELLED_SHARE * play.returns.var(axis=0).sum():
            opposed |= correlation < _by_chance(episodes)
    return opposed


def _surprises(rewards: np.ndarray) -> np.ndarray:
    """Return the gains and losses beyond each agent's usual pay or fee."""
    usual = np.median(rewards, axis=0)
    return rewards - rewards.clip(np.minimum(usual, 0), np.maximum(usual, 0))


def _likeness(surprises: np.ndarray) -> np.ndarray:
    """It is negative only for pairs whose surprises differ in sign and also vary together."""
    return np.maximum(_cosines(surprises), _correlations(surprises))


def _are_racing(rewards: np.ndarray, ends: np.ndarray, fewest_ties: float) -> np.ndarray:
    """Say for each pair whether both are paid only at the `ends`, and never both.

    So it is in a game whose loser gets nothing.
    """
    is_paid = rewards > 0
    wins = (is_paid[ends] & ~is_paid[~ends].any(axis=0)).astype(float)
    ties_by_chance = np.outer(wins.sum(axis=0), wins.sum(axis=0)) / max(len(wins), 1)
    return (wins.T @ wins == 0) & (ties_by_chance >= fewest_ties)


def _is_clearly_negative(correlation: np.ndarray, samples: int) -> np.ndarray:
    return correlation < -max(_by_chance(samples), _CLEAR_CORRELATION)


def _by_chance(samples: int) -> float:
    """Return the size of correlation that chance may give, by Student's t test."""
    return _CLEAR_ERRORS / math.sqrt(samples - 2 + _CLEAR_ERRORS**2)


def _correlations(samples: np.ndarray) -> np.ndarray:
    return _cosines(samples - samples.mean(axis=0))


def _cosines(samples: np.ndarray) -> np.ndarray:
    """Return the cosine between each pair of columns. It is 0 for a column of zeros."""
    norms = np.linalg.norm(samples, axis=0)
    units = samples / np.where(norms > 1e-9, norms, np.inf)
    return units.T @ units


def _find_groups(roster: Roster, teams: Sequence[Members]) -> list[Members]:
    """Share within a team. Lone players of one name, such as player_0 and player_1, share too."""
    groups: dict[tuple, list[int]] = {}
    for team in teams:
        for agent in team:
            side = _stem(roster.names[agent]) if len(team) == 1 else team
            groups.setdefault((side, _kind(roster, agent)), []).append(agent)
    return sorted(tuple(members) for members in groups.values())


def _kind(roster: Roster, agent: int) -> int:
    """Return the first agent that has the same spaces."""
    plain = roster.layouts[agent].to_plain()
    return next(i for i, layout in enumerate(roster.layouts) if layout.to_plain() == plain)


def _stem(name: str) -> str:
    return re.sub(r"[\W_]*\d+$", "", name)


def _with_names(groups: Sequence[Members], names: Sequence[str]) -> dict[str, Members]:
    """Call a group by its members' stems, such as `archer-knight`, or else by its first member."""
    stems = ["-".join(dict.fromkeys(_stem(names[i]) for i in members)) for members in groups]
    named = {}
    for members, own in zip(groups, stems, strict=True):
        is_telling = 0 < len(own) <= _LONGEST_NAME and stems.count(own) == 1 and len(members) > 1
        name = own if is_telling else names[members[0]]
        name = re.sub(r"[^\w-]", "_", name)  # it becomes part of file names and of metrics
        while name in named:
            name += "_"
        named[name] = members
    return named


def _named(lists: Sequence[Sequence[str | int]], names: Sequence[str], key: str) -> list[Members]:
    """Turn lists of names or patterns into lists of agents, with each agent in exactly one."""
    found = []
    for patterns in lists:
        members: set[int] = set()
        for pattern in map(str, patterns):
            matches = {i for i, name in enumerate(names) if fnmatch.fnmatchcase(name, pattern)}
            if not matches:
                raise ConfigError(
                    f"{key}: no agent is called '{pattern}'. {suggest(pattern, names)}"
                )
            members |= matches
        found.append(tuple(sorted(members)))
    for agent, name in enumerate(names):
        count = len([members for members in found if agent in members])
        if count != 1:
            raise ConfigError(f"{key} must have each agent once, but has {name} {count} times.")
    return found


def _require_same_spaces(roster: Roster, groups: Sequence[Members]) -> None:
    for first, *others in groups:
        for other in others:
            if _kind(roster, other) != _kind(roster, first):
                raise ConfigError(
                    f"env.agents.groups: {roster.names[first]} and {roster.names[other]} have "
                    "different spaces, so they cannot share an actor."
                )
