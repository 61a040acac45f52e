"""Returns and advantages. Unless stated, a tensor is (T, N): time first, then envs."""

import torch
from torch import Tensor


def discounted_sum(values: Tensor, decay: Tensor) -> Tensor:
    """`out[t] = values[t] + decay[t] * out[t + 1]`, with nothing beyond the last row.

    Each pass doubles the number of rows summed, so this takes log T tensor operations, not T.
    """
    out, decay, reach = values.clone(), decay.clone(), 1
    while reach < len(out):
        out[:-reach] += decay[:-reach] * out[reach:]
        decay[:-reach] = decay[:-reach] * decay[reach:]
        reach *= 2
    return out


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    valid: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al., 2016).

    `next_value` is that of the state a step led to: at an episode's end, its final observation.
    A termination drops that value, a time limit keeps it, and both cut the sum. So does a row
    that is not `valid`, whose own advantage is 0.
    """
    error = torch.where(valid, reward + discount * next_value * ~terminated - value, 0.0)
    return discounted_sum(error, discount * gae_lambda * (valid & ~terminated & ~truncated))


def n_step_return(rewards: Tensor, steps: Tensor, future: Tensor, discount: float) -> Tensor:
    """(B, n) rewards, which are 0 past each row's `steps`, and the (B,) value that follows them."""
    powers = discount ** torch.arange(rewards.shape[1], device=rewards.device)
    return rewards @ powers.float() + discount**steps * future
