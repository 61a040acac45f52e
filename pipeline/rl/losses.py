"""Loss terms. Every input is (B,), and a result is a mean over the batch."""

import torch
from torch import Tensor


def clipped_surrogate(
    ratio: Tensor, advantage: Tensor, clip_ratio: float, dual_clip: float | None = None
) -> Tensor:
    """PPO's policy loss (Schulman et al., 2017), with the dual clip of Ye et al. (2020)."""
    # The paper's minimum over a clipped ratio equals this clamp, which has a cheaper gradient.
    objective = (ratio * advantage).clamp(max=advantage.add(advantage.abs(), alpha=clip_ratio))
    if dual_clip is not None:
        objective = torch.where(advantage < 0, objective.maximum(dual_clip * advantage), objective)
    return -objective.mean()


def importance_weight(log_prob: Tensor, behaviour_log_prob: Tensor) -> Tensor:
    """For each row, not a mean. The cap keeps one unlikely step from dominating a minibatch."""
    return (log_prob - behaviour_log_prob).exp().clamp(max=3)


def squared_error(value: Tensor, target: Tensor) -> Tensor:
    _require_same_shape(value, target)
    return torch.nn.functional.mse_loss(value, target)


def clipped_squared_error(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """Gives no credit for moving a value further than `clip` from `old_value`."""
    _require_same_shape(value, target)
    with torch.no_grad():  # where the clipped value is the worse, it is at a fixed bound
        clipped = value.clamp(old_value - clip, old_value + clip)
        is_worse = (clipped - target).abs() > (value - target).abs()
    return squared_error(torch.where(is_worse, clipped, value), target)


def approx_kl(log_ratio: Tensor) -> Tensor:
    """An estimate of KL(old || new) that is unbiased and never negative."""
    log_ratio = log_ratio.detach()
    return (log_ratio.expm1() - log_ratio).mean()


def clip_fraction(ratio: Tensor, clip_ratio: float) -> Tensor:
    return ((ratio.detach() - 1).abs() > clip_ratio).mean(dtype=ratio.dtype)


def _require_same_shape(value: Tensor, target: Tensor) -> None:
    if value.shape != target.shape:  # (B, 1) against (B,) would broadcast to B × B
        raise ValueError(f"Values {tuple(value.shape)} and targets {tuple(target.shape)} differ.")
