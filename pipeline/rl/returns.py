"""Returns and advantages. Unless stated, an array is (T, N): time first, then envs."""

import numpy as np
import torch
from torch import Tensor


def discounted_sum(values: Tensor, decay: Tensor) -> Tensor:
    """Sum backwards in time: out[t] = values[t] + decay[t] · out[t + 1], with out[T] = 0.

    Each pass doubles the number of rows summed, so this takes log T tensor operations, not T.
    """
    out = values.clone()
    decay = decay.clone()
    reach = 1
    while reach < len(out):
        out[:-reach] += decay[:-reach] * out[reach:]
        decay[:-reach] = decay[:-reach] * decay[reach:]
        reach *= 2
    return out


def running_returns(
    rewards: np.ndarray, first: np.ndarray, discount: float, before: np.ndarray
) -> np.ndarray:
    """Sum forwards in time: out[t] = rewards[t] + discount · out[t - 1], with out[-1] = `before`.

    The sum starts again where `first` is set.
    """
    decay = np.where(first, 0.0, discount)
    out = np.empty(rewards.shape)
    for t in range(len(rewards)):
        before = before * decay[t] + rewards[t]
        out[t] = before
    return out


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    valid: Tensor,
    discount: float | Tensor,
    gae_lambda: float,
) -> Tensor:
    """Compute generalised advantage estimates (Schulman et al., 2016).

        error[t] = reward[t] + discount · next_value[t] - value[t]
        advantage[t] = error[t] + discount · gae_lambda · advantage[t + 1]

    `next_value` is that of the state a step led to: at an episode's end, its final observation.
    A termination drops that value, a time limit keeps it, and both cut the sum. So does a row
    that is not `valid`, whose own advantage is 0.
    """
    future = torch.where(terminated, 0.0, discount * next_value)
    error = torch.where(valid, reward + future - value, 0.0)
    continues = valid & ~terminated & ~truncated
    decay = torch.where(continues, discount * gae_lambda, 0.0).to(error.dtype)
    return discounted_sum(error, decay)


def n_step_return(rewards: Tensor, steps: Tensor, future: Tensor, discount: float) -> Tensor:
    """Compute the (B,) returns Σ_k discount^k · rewards[:, k] + discount^steps · future.

    `rewards` is (B, n), with zeros past each row's `steps`. `future` is the value that follows.
    """
    powers = discount ** torch.arange(rewards.shape[1], device=rewards.device)
    return rewards @ powers.float() + discount**steps * future
