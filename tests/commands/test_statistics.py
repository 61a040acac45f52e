import pytest

from pipeline.commands.statistics import iqm_estimate, mean_estimate


@pytest.mark.parametrize(
    ("samples", "mean", "margin"),
    [([0, 2], 1, 12.7062), ([1, 2, 3, 4, 5], 3, 2.7764 * 0.5**0.5), ([-1, 1] * 50, 0, 0.19942)],
)
def test_the_mean_has_students_interval(samples, mean, margin):
    value, interval = mean_estimate(samples)
    assert (value, *interval) == pytest.approx((mean, mean - margin, mean + margin), rel=1e-4)


def test_one_sample_has_no_interval():
    assert mean_estimate([4]) == iqm_estimate([4]) == (4, None)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert iqm_estimate([1000, 1, 2, 3, 4, -1000, 0, 5]).value == 2.5
    assert iqm_estimate([1, 2, 6]).value == 3


def test_the_bootstrap_interval_is_that_of_the_resampled_statistic():
    # Of the 27 resamples, 8 have mean 0, and the one with mean 3 is 3.7%: inside the interval.
    assert iqm_estimate([0, 0, 3]).interval == (0, 3)
    # All three middle values are 1 only if four of five draws are, which has a chance of 0.7%.
    assert iqm_estimate([0, 0, 0, 0, 1]).interval == pytest.approx((0, 2 / 3))
