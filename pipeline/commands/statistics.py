"""Summaries of a few noisy returns, with 95% confidence intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
    margin = _t_quantile(count - 1) * float(np.std(samples, ddof=1)) / count**0.5
    return Estimate(mean, (mean - margin, mean + margin))


def iqm_estimate(samples: Sequence[float] | np.ndarray) -> Estimate:
    """The interquartile mean, with a percentile bootstrap interval (Agarwal et al., 2021)."""
    values = np.sort(np.asarray(samples, float))  # the order of the runs must not matter
    value = float(_interquartile_mean(values))
    if len(values) < 2:
        return Estimate(value, None)
    resamples = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(_interquartile_mean(resamples), [tail, 1 - tail])
    return Estimate(value, (float(low), float(high)))


def _interquartile_mean(values: np.ndarray) -> np.ndarray:
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def _t_quantile(freedom: int) -> float:
    """With t = sqrt(freedom) tan(angle), the angle's density is cos ** (freedom - 1)."""
    edges = np.linspace(0, np.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return float(freedom**0.5 * np.tan(np.interp(CONFIDENCE, mass / mass[-1], edges[1:])))
