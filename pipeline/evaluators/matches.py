"""Scoring where teams compete. Against itself, any agent has a mean return of about zero."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pipeline.envs.managers.manager import EnvManager, Step
from pipeline.envs.source import EnvSource
from pipeline.evaluators.episodes import Episodes, play
from pipeline.models.actor import Actor
from pipeline.models.lineup import Lineup, Opponents, Players
from pipeline.spaces.game import GameLayout, Members
from pipeline.system.seeding import derive_seed


def play_matches(
    envs: EnvManager,
    source: EnvSource,
    players: Players,
    rivals: Sequence[Players],
    n_episode: int,
    max_steps: int,
    generator: torch.Generator | None = None,
) -> Episodes:
    """Divide the episodes evenly among the rivals, and among the teams that `players` can take.

    A return is the mean of that team's. The rivals' noise goes by the numbers of the episodes.
    """
    layout = envs.layout
    assert isinstance(layout, GameLayout)
    matches = [(rival, team) for rival in rivals for team in layout.teams]
    played = []
    for index, (rival, team) in enumerate(matches):
        count = len(range(index, n_episode, len(matches)))
        device = rival[0].device if isinstance(rival[0], Actor) else "cpu"
        seed = derive_seed(envs.ids.seed, "opponents", int(envs.episodes[0]))
        opponents = Opponents(team, rival, torch.Generator(device).manual_seed(seed))
        lineup = Lineup(layout, players, opponents)
        reward_of = functools.partial(_team_reward, layout, team)
        episodes = play(envs, source, lineup, count, max_steps, generator, reward_of)
        played += episodes.played
    return replace(episodes, played=played)


def _team_reward(layout: GameLayout, team: Members, step: Step) -> np.ndarray:
    return layout.rewards(step.successors(), team)
