"""The limit-order env."""

import math

import gymnasium as gym
import numpy as np
import pytest

import pipeline.tasks.trading  # noqa: F401
from tests.tasks.prices import for_training, random_walk, saved

WAIT, BUY, SELL = range(3)
BARS = [100, (101, 103, 98, 102), (102, 106, 101, 104), (103, 104, 99, 100)]


def play(*orders):
    """Each order is (kind, limit). Returns the profit, the valid orders, and whether it ended."""
    env = gym.make("LimitOrders-v0", **for_training(A=BARS), fee=0.01, max_offset=0.1)
    env.reset(seed=0)
    total = 0
    for (order, limit), close in zip(orders, (100, 102, 104), strict=False):
        action = {"order": order, "offset": np.array([math.log(limit / close) / 0.1])}
        obs, reward, terminated, truncated, _ = env.step(action)
        total += reward
        assert not truncated
    return math.exp(total), obs["action_mask"]["order"].tolist(), terminated


@pytest.mark.parametrize(
    ("orders", "profit", "mask", "ended"),
    [
        ([(BUY, 99)], 102 / 99 / 1.01, [1, 0, 1], False),
        ([(BUY, 97)], 1, [1, 1, 0], False),
        ([(SELL, 99)], 1, [1, 1, 0], False),
        ([(BUY, 99), (SELL, 105)], 105 / 99 * 0.99 / 1.01, [1, 1, 0], True),
        ([(BUY, 105), (SELL, 95)], 102 / 101 * 0.99 / 1.01, [1, 1, 0], True),
        ([(BUY, 99), (SELL, 107), (WAIT, 104)], 100 / 99 * 0.99 / 1.01, [1, 1, 0], True),
        ([(WAIT, 100), (WAIT, 102), (BUY, 101)], 100 / 101 * 0.99 / 1.01, [1, 1, 0], True),
    ],
    ids=["limit", "unfilled", "masked", "round trip", "marketable", "exit fee", "last bar"],
)
def test_rewards_sum_to_the_log_profit_after_fees(orders, profit, mask, ended):
    assert play(*orders) == (pytest.approx(profit), mask, ended)


def test_the_window_holds_log_ratios_of_the_market_alone():
    env = gym.make("LimitOrders-v0", **for_training(A=[7, None, None, None], B=BARS), window_bars=3)
    env.reset(seed=0)
    obs, *_ = env.step({"order": BUY, "offset": np.ones(1)})
    np.testing.assert_allclose(obs["bars"][:2], 0)
    ratios = np.log([101 / 102, 103 / 102, 98 / 102, 102 / 100, 1, 1])
    np.testing.assert_allclose(obs["bars"][2], ratios, rtol=1e-6)
    np.testing.assert_allclose(obs["position"], [1, math.log(102 / 101), 2 / 3], rtol=1e-6)


def test_markets_end_at_different_steps_and_zero_volume_stays_finite():
    frame = random_walk()
    assert (frame["volume"] == 0).any()
    envs = gym.make_vec("LimitOrders-v0", 16, data=saved(frame), episode_bars=20)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    steps = [envs.step(envs.action_space.sample()) for _ in range(20)]
    assert all(np.abs(obs["bars"]).max() < 2 for obs, *_ in steps)
    endings = np.array([terminated for _, _, terminated, _, _ in steps])
    assert endings.any(0).all() and len(set(endings.argmax(0))) > 4
