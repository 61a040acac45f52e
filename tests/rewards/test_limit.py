import numpy as np
import pytest

from pipeline.rewards.limit import RewardLimit


def learnt(limit, rewards, ended=False):
    rewards = np.array(rewards, float)
    ended = np.broadcast_to(ended, rewards.shape)
    limit.add(rewards, ended, ended)
    return limit.apply(rewards, ended).tolist()


def test_a_huge_reward_counts_in_full_once_it_recurs():
    limit = RewardLimit()
    assert learnt(limit, [0.5] * 20 + [-1e8]) == [0.5] * 20 + [-15]
    assert learnt(limit, [4000] * 4) == [15] * 4
    assert learnt(limit, [4000, -1e8]) == [4000, -120_000]


@pytest.mark.parametrize(("fee", "ends"), [(0, False), (0, True), (-1e-4, True)])
def test_the_first_goal_counts_in_full(fee, ends):
    rewards = [fee] * 500 + [1000]
    assert learnt(RewardLimit(), rewards, [False] * 500 + [ends]) == rewards


@pytest.mark.parametrize(("last", "terminates", "value"), [(8, 1, 8), (8, 0, 3), (-8, 1, -3)])
def test_after_many_time_outs_a_goal_counts_in_full_and_a_glitch_does_not(last, terminates, value):
    rewards = np.array([-0.1] * 200 + [last])
    ended = np.arange(201) % 10 == 0
    limit = RewardLimit()
    limit.add(rewards, ended, np.array([0] * 200 + [terminates], bool))
    assert limit.apply(rewards, ended)[-1] == pytest.approx(value)


def test_a_glitch_before_the_first_goal_is_found_out():
    limit, going = RewardLimit(), np.zeros(1, bool)
    assert not limit.add(np.array([-9999.0]), going, going)
    assert limit.add(np.array([1.0]), ~going, ~going)
    assert limit.apply(np.array([-9999.0]), going) == -30
