import math

import pytest
from torch import tensor

from pipeline.rl import losses
from pipeline.rl.schedules import rate_factor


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
    assert rate_factor(schedule, progress, final_factor=0.2) == pytest.approx(factor)
