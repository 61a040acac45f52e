import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.rl.robust_moments import RobustMoments, float32_origin, median_row

sizes = st.integers(-25, 25).map(lambda power: 10.0**power)


def moments_of(*batches):
    batches = [np.array(batch, float).reshape(-1, 1) for batch in batches]
    moments = RobustMoments(median_row(batches[0]))
    for batch in batches:
        moments.sums += moments.binned(batch)
    mean, variance = moments.mean_and_variance()
    return mean.item(), variance.item() ** 0.5


@given(sizes, st.sampled_from(["normal", "uniform", "exponential"]), st.integers(0, 99))
def test_ordinary_samples_get_their_ordinary_moments(size, kind, seed):
    samples = size * getattr(np.random.default_rng(seed), kind)(size=600)
    expected = samples.mean(), samples.std()
    assert moments_of(*np.split(samples, [16, 80])) == pytest.approx(expected, rel=1e-9, abs=0)


@given(sizes, st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=40), st.integers(0, 99))
def test_rare_glitches_of_any_size_at_most_triple_the_spread(size, glitches, seed):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=1000)
    samples = size * rng.permutation(np.concatenate([clean, glitches]))
    mean, spread = moments_of(*np.split(samples, [32, 100]))
    assert abs(mean / size) < 1 and 0.9 < spread / size < 4


def test_a_rare_flag_counts_even_after_a_glitch_that_came_first():
    flags = [1] * 4 + [0] * 300
    assert moments_of([0] * 96 + [-9999], flags) == pytest.approx((0.01, 0.0099**0.5))


def test_values_that_become_common_count_from_the_start():
    near, far = [-1, 1] * 50, [1000] * 3
    assert moments_of(near, far) == (0, 1)
    everything = np.array(near + far * 10)
    assert moments_of(near, far, far * 9) == pytest.approx((everything.mean(), everything.std()))


def test_only_a_feature_far_from_zero_gets_an_origin():
    samples = np.array([[2**30 - 1, 1], [2**30, 2], [2**30 + 1, 3]], float)
    assert float32_origin(samples).tolist() == [2**30, 0]
