"""Each agent's transitions, worked by hand."""

import contextlib

import pytest
import torch

from pipeline.collectors.build import build_collector
from pipeline.envs.factory import env_factories
from pipeline.errors import EnvError
from pipeline.learners.build import build_learners
from pipeline.learners.critic_state import with_critic_hidden
from pipeline.models.build import build_networks
from pipeline.rl.returns import gae
from pipeline.system.process_group import ProcessGroup
from tests.support.games import game
from tests.support.rig import make_config

PLAIN = ["collector.env_num=1", "env.norm_obs=false", "collector.stagger_episodes=false"]
TOGETHER = ["env.agents.teams=[['*']]"]


@contextlib.contextmanager
def playing(name, steps, *overrides, **kwargs):
    config = make_config(*game(name, **kwargs), *PLAIN, f"collector.n_sample={steps}", *overrides)
    factory, _ = env_factories(config)
    model = build_networks(config, factory.layout)
    collector = build_collector(config, factory.build(range(config.collector.env_num)), model)
    with contextlib.closing(collector):
        yield collector, model


def transitions(rollout, column, key="observation"):
    """Return (observation, reward, next observation, ending) of each valid row."""
    rows = []
    for t in rollout.valid[:, column].nonzero()[:, 0]:
        ending = "truncated" if rollout.truncated[t, column] else ""
        following = rollout.next_obs[key][t, column].item()
        if rollout.terminated[t, column]:
            ending = "terminated"
            following = None
        reward = rollout.reward[t, column].item()
        rows.append((rollout.obs[key][t, column].item(), reward, following, ending))
    return rows


def test_a_player_gets_all_the_reward_up_to_its_next_turn_and_the_end():
    with playing("Scripted", 5, *TOGETHER) as (collector, _):
        whole = collector.collect()
    [rollout] = whole.groups
    assert transitions(rollout, 0) == [(0, 1 + 2 + 4, 3, ""), (3, 8 + 16, None, "terminated")]
    assert transitions(rollout, 1) == [
        (1, -1, 2, ""),
        (2, -2 - 4, 4, ""),
        (4, -8, None, "terminated"),
    ]
    assert whole.episode_returns == [(31 - 15) / 2] and whole.episode_lengths == [5]

    # The discount counts a player's own turns.
    zeros = torch.zeros_like(rollout.reward)
    flags = rollout.terminated, rollout.truncated, rollout.valid
    returns = gae(rollout.reward, zeros, zeros, *flags, discount=0.5, gae_lambda=1)
    assert returns[0].tolist() == [7 + 24 / 2, -1 - 6 / 2 - 8 / 4]


def test_a_transition_that_is_open_at_a_rollouts_end_goes_into_the_next():
    with playing("Scripted", 2, *TOGETHER) as (collector, _):
        rollouts = [collector.collect().groups[0] for _ in range(3)]
    assert [transitions(rollout, 0) for rollout in rollouts] == [
        [],
        [(0, 7, 3, "")],
        [(3, 24, None, "terminated")],
    ]
    assert [transitions(rollout, 1) for rollout in rollouts] == [
        [(1, -1, 2, "")],
        [(2, -6, 4, "")],
        [(4, -8, None, "terminated")],
    ]


def test_a_truncated_game_is_bootstrapped_for_every_player():
    with playing("Scripted", 5, *TOGETHER, truncates=True) as (collector, _):
        [rollout] = collector.collect().groups
    assert transitions(rollout, 0)[-1] == (3, 24, 5, "truncated")
    assert transitions(rollout, 1)[-1] == (4, -8, 5, "truncated")


@pytest.mark.parametrize("truncates", [False, True])
def test_the_last_rewards_count_if_the_env_drops_its_agents_at_once(truncates):
    with playing("Scripted", 5, *TOGETHER, truncates=truncates, drops_agents=True) as (own, _):
        [rollout] = own.collect().groups
    ending = "truncated" if truncates else "terminated"
    assert [row[1::2] for row in transitions(rollout, 0)] == [(7, ""), (24, ending)]
    assert [row[1::2] for row in transitions(rollout, 1)] == [(-1, ""), (-6, ""), (-8, ending)]


def test_a_time_limit_drops_only_the_move_of_a_player_that_is_waiting():
    with playing("Scripted", 7, *TOGETHER, "env.max_episode_steps=4") as (collector, _):
        whole = collector.collect()
    [rollout] = whole.groups
    assert transitions(rollout, 0) == [(0, 7, 3, ""), (0, 7, 3, "")]
    assert rollout.first[:3, 0].tolist() == [True, False, True]
    assert transitions(rollout, 1)[:2] == [(1, -1, 2, ""), (2, -6, 4, "truncated")]
    assert whole.episode_returns == [(15 - 7) / 2]


def test_agents_leave_and_join():
    with playing("Shifts", 5) as (collector, _):
        whole = collector.collect()
    [rollout] = whole.groups
    early, late, steady = (transitions(rollout, column) for column in range(3))
    assert early == [(0, 1, 1, ""), (1, 2, None, "terminated"), (0, 1, 1, "")]
    assert late == [(1, 2, 2, ""), (2, 3, 3, ""), (3, 4, 4, "truncated")]
    assert steady == [(0, 1, 1, ""), *late, (0, 1, 1, "")]
    assert rollout.first[:3].T.tolist() == [[1, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert whole.episode_returns == pytest.approx([(3 + 9 + 10) / 3])
    assert transitions(rollout, 1, "global_state")[-1] == (30, 4, 40, "truncated")
    assert rollout.obs["agent_id"][0].tolist() == [0, 1, 2]


def test_an_env_need_not_have_a_state_after_its_last_step():
    with playing("Shifts", 5, fault="stateless") as (collector, _):
        [rollout] = collector.collect().groups
    assert transitions(rollout, 1, "global_state")[-1] == (30, 4, 30, "truncated")


def test_only_the_critic_reads_the_state():
    with playing("Shifts", 5) as (_, networks):
        [model] = networks.models
    assert model.actor.layout.keys == ("observation", "agent_id")
    assert model.value_layout.keys == ("observation", "agent_id", "global_state")
    with playing("Shifts", 5, "env.agents.central_critic=false") as (_, networks):
        assert networks.models[0].value_layout.keys == ("observation", "agent_id")


def test_without_a_state_the_critic_reads_every_observation():
    with playing("Roles", 16) as (collector, _):
        twins, odd = collector.collect().groups
    coins = twins.obs["observation"][:, 0, 0]
    assert 0 < coins.sum() < 16
    assert torch.equal(odd.obs["global_state/1/observation"][:, 0, 0], coins)
    assert torch.equal(twins.obs["global_state/2/observation"][:, 1], 5 + coins.long())


def test_hidden_state_moves_only_on_a_players_own_turns():
    with playing("Scripted", 7, *TOGETHER, "model=recurrent") as (collector, networks):
        [model] = networks.models
        [rollout] = collector.collect().groups
    hidden = model.actor.initial_hidden(1)
    for t in range(3):
        assert torch.allclose(rollout.hidden[t, 1], hidden[0], atol=1e-6)
        distribution, hidden = model.actor.act(
            {k: v[t, 1:] for k, v in rollout.obs.items()}, hidden
        )
        log_prob = distribution.log_prob(rollout.action[t, 1:])
        assert torch.allclose(log_prob, rollout.log_prob[t, 1], atol=1e-6)
    assert not rollout.hidden[3, 1].any()

    # The critic's state goes into the next rollout as the last real turn left it.
    joined, carried = with_critic_hidden(model, rollout, None)
    assert torch.equal(carried[1], joined.final_hidden[-1, model.actor.hidden_size :])


def test_past_opponents_are_not_learnt_from():
    with playing("Scripted", 20, "collector.env_num=4") as (collector, model):
        whole = collector.collect()
        learner = build_learners(
            model.models[0].config, model, collector.envs.facts, ProcessGroup()
        )
        assert {"a/policy_loss", "b/policy_loss"} <= learner.train(whole, 0).keys()
    assert [rollout.valid.sum(0).tolist() for rollout in whole.groups] == [[2] * 3, [3] * 3]
    assert whole.episode_returns == [8, 31, 8, -15]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("value", "env 0 returned NaN .* for late at its step 2"), ("shape", r"for late, .* \(2,\)")],
)
def test_a_bad_observation_names_its_agent(fault, message):
    with (
        playing("Shifts", 5, fault=fault) as (collector, _),
        pytest.raises(EnvError, match=message),
    ):
        collector.collect()
