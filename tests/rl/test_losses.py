import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from pipeline.rl import losses
from pipeline.rl.schedules import ramped_discount, schedule_factor


@pytest.mark.parametrize(
    ("ratio", "advantage", "dual_clip", "loss"),
    [
        (1.5, 2.0, None, -2.4),
        (0.5, 2.0, None, -1.0),
        (0.5, -2.0, None, 1.6),
        (5.0, -2.0, None, 10.0),
        (5.0, -2.0, 3.0, 6.0),
        (1.1, 2.0, 3.0, -2.2),
    ],
)
def test_clipped_surrogate(ratio, advantage, dual_clip, loss):
    got = losses.clipped_surrogate(tensor([ratio]), tensor([advantage]), 0.2, dual_clip)
    assert got.item() == pytest.approx(loss)


def test_value_clipping_takes_the_worse_error():
    old, target = tensor([0.0, 0.0]), tensor([1.0, 1.0])
    got = losses.clipped_squared_error(tensor([1.0, -1.0]), old, target, 0.2)
    assert got.item() == pytest.approx((0.8**2 + 2**2) / 2)


@given(st.integers(0, 2**31), st.floats(0.05, 0.9))
def test_the_clipped_losses_have_the_gradients_of_their_textbook_forms(seed, clip):
    noise = torch.randn(5, 64, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    advantage, old_value, target = noise[:3]
    inputs = ratio, value = noise[3].exp().requires_grad_(), noise[4].clone().requires_grad_()
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
    clipped = old_value + (value - old_value).clamp(-clip, clip)
    textbook = (torch.maximum((value - target) ** 2, (clipped - target) ** 2) - surrogate).mean()

    ours = losses.clipped_surrogate(ratio, advantage, clip)
    ours = ours + losses.clipped_squared_error(value, old_value, target, clip)

    torch.testing.assert_close(ours, textbook)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (ours, textbook)))


def test_values_never_broadcast_against_returns():
    assert losses.squared_error(tensor([1.0, 2.0]), tensor([1.0, 2.0])) == 0
    with pytest.raises(ValueError, match="differ"):
        losses.squared_error(tensor([[1.0], [2.0]]), tensor([1.0, 2.0]))


def test_diagnostics():
    assert losses.approx_kl(tensor([math.log(2)])).item() == pytest.approx(1 - math.log(2))
    assert losses.clip_fraction(tensor([0.7, 0.9, 1.1, 1.3]), 0.2) == 0.5


@pytest.mark.parametrize(
    ("schedule", "progress", "factor"),
    [("constant", 0.5, 1), ("linear", 0.25, 0.8), ("linear", 2, 0.2), ("cosine", 1 / 3, 0.8)],
)
def test_schedules(schedule, progress, factor):
    assert schedule_factor(schedule, progress, final_factor=0.2) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("start", "final", "progress", "discount"),
    [
        (0.9, 0.999, 0, 0.9),
        (0.9, 0.999, 0.5, 0.99),
        (0.9, 0.999, 3, 0.999),
        (0.98, 0.5, 0, 0.5),
        (0.9, 1, 0, 0.9),
        (0.9, 1, 0.1, 1),
    ],
)
def test_the_discount_ramp_multiplies_the_horizon(start, final, progress, discount):
    assert ramped_discount(start, final, progress) == pytest.approx(discount)
