"""Runs' series on a common axis, summarised over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.commands.statistics import iqm_estimate

POINTS = 100


class Band(NamedTuple):
    x: np.ndarray
    middle: np.ndarray
    low: np.ndarray
    high: np.ndarray


def thinned(points: np.ndarray) -> np.ndarray:
    """(N, 2) points as at most `POINTS`, each the mean of a stretch of them."""
    if len(points) <= POINTS:
        return points
    return np.array([stretch.mean(axis=0) for stretch in np.array_split(points, POINTS)])


def band(curves: Sequence[np.ndarray], hold: bool) -> Band:
    """The interquartile mean and its interval, from where every curve has begun.

    With `hold`, a curve that has ended keeps its last value. Without it, the seeds that reached
    the stop value first would drop out, and leave the worst to speak for the group.
    """
    x = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    x = x[x >= max(curve[0, 0] for curve in curves)]
    if len(x) > POINTS:
        x = np.linspace(x[0], x[-1], POINTS)
    beyond = None if hold else np.nan
    values = np.array([np.interp(x, curve[:, 0], curve[:, 1], right=beyond) for curve in curves])
    estimates = [iqm_estimate(column[~np.isnan(column)]) for column in values.T]
    rows = [(value, *(interval or (value, value))) for value, interval in estimates]
    return Band(x, *np.array(rows).T)
