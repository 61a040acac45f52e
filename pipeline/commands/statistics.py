"""Summaries of a few noisy returns, with 95% confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # one sample says nothing about spread


def mean_estimate(samples: Sequence[float]) -> Estimate:
    """The mean, with Student's t interval."""
    mean, count = float(np.mean(samples)), len(samples)
    if count < 2:
        return Estimate(mean, None)
    margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * stats.sem(samples))
    return Estimate(mean, (mean - margin, mean + margin))


def iqm_estimate(samples: Sequence[float] | np.ndarray) -> Estimate:
    """The interquartile mean, with a percentile bootstrap interval (Agarwal et al., 2021)."""
    values = np.sort(np.asarray(samples, float))  # the order of the runs must not matter
    value = float(stats.trim_mean(values, 0.25))
    if len(values) < 2:
        return Estimate(value, None)
    resamples = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(stats.trim_mean(resamples, 0.25, axis=1), [tail, 1 - tail])
    return Estimate(value, (float(low), float(high)))
