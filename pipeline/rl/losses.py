"""Loss terms. Every input is (B,), and unless stated a result is a mean over the batch."""

import torch
from torch import Tensor


def clipped_surrogate(
    ratio: Tensor, advantage: Tensor, clip_ratio: float, dual_clip: float | None = None
) -> Tensor:
    """Compute PPO's policy loss (Schulman et al., 2017), for ratio r and advantage A.

        -mean(min(r · A, clip(r, 1 - clip_ratio, 1 + clip_ratio) · A))

    With `dual_clip` (Ye et al., 2020), a row with A < 0 counts as at least dual_clip · A.
    """
    # The minimum over a clipped ratio equals this clamp, which has a cheaper gradient.
    highest = advantage.add(advantage.abs(), alpha=clip_ratio)
    objective = (ratio * advantage).clamp(max=highest)
    if dual_clip is not None:
        objective = torch.where(advantage < 0, objective.maximum(dual_clip * advantage), objective)
    return -objective.mean()


def importance_weight(log_prob: Tensor, behaviour_log_prob: Tensor) -> Tensor:
    """Compute min(π / μ, 3) for each row. The cap keeps one unlikely step from dominating."""
    return (log_prob - behaviour_log_prob).exp().clamp(max=3)


def squared_error(value: Tensor, target: Tensor) -> Tensor:
    """Compute mean((value - target)²)."""
    _require_same_shape(value, target)
    return torch.nn.functional.mse_loss(value, target)


def clipped_squared_error(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    """Compute mean(max((value - target)², (clipped - target)²)).

    `clipped` is `value` within `clip` of `old_value`, so moving further earns nothing.
    """
    _require_same_shape(value, target)
    with torch.no_grad():  # where the clipped value is the worse, it is at a fixed bound
        clipped = value.clamp(old_value - clip, old_value + clip)
        is_worse = (clipped - target).abs() > (value - target).abs()
    return squared_error(torch.where(is_worse, clipped, value), target)


def approx_kl(log_ratio: Tensor) -> Tensor:
    """Estimate KL(old ‖ new) as mean(r - 1 - log r), which is unbiased and never negative."""
    log_ratio = log_ratio.detach()
    return (log_ratio.expm1() - log_ratio).mean()


def clip_fraction(ratio: Tensor, clip_ratio: float) -> Tensor:
    """Compute the share of rows with |ratio - 1| > clip_ratio."""
    return ((ratio.detach() - 1).abs() > clip_ratio).to(ratio.dtype).mean()


def _require_same_shape(value: Tensor, target: Tensor) -> None:
    if value.shape != target.shape:  # (B, 1) against (B,) would broadcast to B × B
        raise ValueError(f"Values {tuple(value.shape)} and targets {tuple(target.shape)} differ.")
