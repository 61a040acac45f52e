"""Runs' series on a common axis, summarised over seeds."""

from collections.abc import Sequence

import numpy as np

from pipeline.commands.statistics import iqm_estimate

POINTS = 100


def thinned(points: np.ndarray) -> np.ndarray:
    """(N, 2) points as at most `POINTS`, each the mean of consecutive ones."""
    if len(points) <= POINTS:
        return points
    return np.array([chunk.mean(axis=0) for chunk in np.array_split(points, POINTS)])


def band(curves: Sequence[np.ndarray], hold: bool) -> tuple[np.ndarray, ...]:
    """x, the interquartile mean, and the ends of its interval, from where all curves have begun.

    With `hold`, a curve that has ended keeps its last value. Without it, the seeds that reached
    the stop value first would drop out, and the mean would be that of the worst seeds.
    """
    x = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    x = x[x >= max(curve[0, 0] for curve in curves)]
    if len(x) > POINTS:
        x = np.linspace(x[0], x[-1], POINTS)
    beyond = None if hold else np.nan
    values = np.array([np.interp(x, curve[:, 0], curve[:, 1], right=beyond) for curve in curves])
    estimates = [iqm_estimate(column[~np.isnan(column)]) for column in values.T]
    rows = [(value, *(interval or (value, value))) for value, interval in estimates]
    return x, *np.array(rows).T
