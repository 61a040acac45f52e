"""Teams, groups and the pool of past snapshots."""

import numpy as np
import pytest
import torch

from pipeline.envs.factory import env_factories
from pipeline.envs.games.sides import RandomPlay, contradicting_teams, find_teams
from pipeline.errors import ConfigError
from pipeline.models.build import build_networks
from tests.support.games import game
from tests.support.rig import make_config


def layout_of(name, *overrides, **kwargs):
    return env_factories(make_config(*game(name, **kwargs), *overrides))[0].layout


@pytest.mark.parametrize(
    ("name", "teams", "groups"),
    [
        ("Roles", [(0, 1, 2)], {"twin": (0, 1), "odd": (2,)}),
        ("Tug", [(0, 2), (1, 3)], {"agent_0": (0, 2), "agent_1": (1, 3)}),
        ("pettingzoo.classic.tictactoe_v3", [(0,), (1,)], {"player": (0, 1)}),
        ("pettingzoo.classic.rps_v2", [(0,), (1,)], {"player": (0, 1)}),
        ("mpe2.simple_tag_v3", [(0, 1, 2), (3,)], {"adversary": (0, 1, 2), "agent_0": (3,)}),
    ],
)
def test_random_play_shows_the_sides(name, teams, groups):
    layout = layout_of(name)
    assert list(layout.teams) == teams
    assert {group.name: group.members for group in layout.groups} == groups


def test_one_winner_among_many_makes_everyone_a_team():
    winners = np.random.default_rng(0).integers(6, size=60)
    play = RandomPlay([np.eye(6)[[winner]] for winner in winners], is_turn_based=True)
    assert find_teams(play) == [(agent,) for agent in range(6)]


@pytest.mark.parametrize("is_turn_based", [True, False])
def test_being_paid_in_turn_is_no_rivalry(is_turn_based):
    pay = np.random.default_rng(0).random((60, 10, 1))
    play = RandomPlay(list(pay * np.tile(np.eye(2), (5, 1))), is_turn_based)
    assert find_teams(play) == [(0, 1)]


@pytest.mark.parametrize("loss", [-1, 0])
def test_a_shared_fee_does_not_hide_rare_goals(loss):
    assert layout_of("Goals", chance=0.002, loss=loss).teams == ((0, 1), (2, 3))


def test_one_agents_wage_is_not_the_others_fee():
    rewards = np.random.default_rng(0).random((60, 20, 2)) * [1, -1]
    assert find_teams(RandomPlay(list(rewards), is_turn_based=False)) == [(0, 1)]
    assert contradicting_teams([(0, 1)], rewards.reshape(-1, 2), np.zeros(1200, bool)) is None


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_gathering_from_one_supply_does_not_stop_a_team(share):
    draws = np.random.default_rng(0).random((2000, 1))
    rewards = np.where(np.hstack([draws < share, draws > 1 - share]), 1, -0.01)
    assert contradicting_teams([(0, 1)], rewards, np.arange(2000) % 20 == 19) is None


def test_the_user_can_name_teams_and_groups():
    layout = layout_of("Tug", "env.agents.groups=[[agent_*]]")
    assert [group.members for group in layout.groups] == [(0, 1, 2, 3)] and layout.is_competitive
    layout = layout_of("Roles", "env.agents.teams=[[twin_0],[twin_1,odd]]")
    assert [group.name for group in layout.groups] == ["twin_0", "twin_1", "odd"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("groups=[['*']]", "twin_0 and odd have different spaces"),
        ("groups=[[twin_*]]", "has odd 0 times"),
        ("teams=[[twin_*],[twin_1,odd]]", "has twin_1 2 times"),
        ("teams=[[twin_*],[od]]", "Did you mean 'odd'"),
    ],
)
def test_wrong_lists_are_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        layout_of("Roles", f"env.agents.{override}")


def test_the_pool_stays_spread_over_the_whole_run():
    config = make_config(*game("Tug"), "env.agents.pool_size=4")
    model = build_networks(config, layout_of("Tug"))

    def mark(actor):
        return next(actor.parameters()).view(-1)[0]

    with torch.no_grad():
        mark(model.pool.snapshots[0][1]).fill_(0)
        kept = {}
        for update in range(1, 13):
            mark(model.actors[1]).fill_(update)
            model.pool.count_update(model.actors)
            kept[update] = [mark(actors[1]).item() for actors in model.pool.snapshots]
    assert kept[3] == [0, 1, 2, 3]
    assert kept[5] == [0, 2, 4]
    assert kept[12] == [0, 4, 8, 12]
