import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import RolloutBuffer
from torch.testing import assert_close

from pipeline.rl.returns import discounted_sum, gae


def column(*values):
    return torch.tensor(values)[:, None]


def test_gae_by_hand():
    # Errors: 1 + 0.5 × 2 - 1 = 1; 2 + 0.5 × 4 - 2 = 2; 3 + 0.5 × 8 - 4 = 3. They decay by 0.25.
    no, yes = column(False, False, False), column(True, True, True)
    values = column(1.0, 2.0, 3.0), column(1.0, 2.0, 4.0), column(2.0, 4.0, 8.0)
    assert_close(gae(*values, no, no, yes, 0.5, 0.5), column(1.6875, 2.75, 3.0))


def test_an_invalid_row_cuts_the_sum_and_adds_nothing():
    no, valid = column(False, False, False), column(True, False, True)
    reward, zero = column(1.0, 100.0, 3.0), column(0.0, 0.0, 0.0)
    assert_close(gae(reward, zero, zero, no, no, valid, 1, 1), column(1.0, 0.0, 3.0))


@given(st.integers(1, 70), st.integers(0, 1000))
def test_the_doubling_sum_equals_a_plain_loop(length, seed):
    values, decay = torch.tensor(np.random.default_rng(seed).random((2, length, 3)))
    expected, total = torch.zeros_like(values), 0
    for t in reversed(range(length)):
        expected[t] = total = values[t] + decay[t] * total
    assert_close(discounted_sum(values, decay), expected)


@pytest.mark.parametrize("gae_lambda", [0.0, 0.95, 1.0])
def test_gae_equals_stable_baselines3(gae_lambda):
    torch.manual_seed(0)
    reward, value, final_value = torch.randn(3, 50, 4)
    last_value = torch.randn(4)
    terminated, truncated = torch.rand(2, 50, 4) < 0.1
    ended = terminated | truncated

    buffer = RolloutBuffer(50, spaces.Discrete(2), spaces.Discrete(2), "cpu", gae_lambda, 0.9, 4)
    # Stable-Baselines3 bootstraps a time limit by adding to the reward.
    buffer.rewards = (reward + 0.9 * final_value * (truncated & ~terminated)).numpy()
    buffer.values, buffer.episode_starts = value.numpy(), ended.roll(1, 0).float().numpy()
    buffer.compute_returns_and_advantage(last_value, ended[-1].numpy())

    next_value = torch.where(ended, final_value, torch.cat([value[1:], last_value[None]]))
    valid = torch.ones_like(ended)
    ours = gae(reward, value, next_value, terminated, truncated, valid, 0.9, gae_lambda)
    assert_close(ours, torch.tensor(buffer.advantages))
