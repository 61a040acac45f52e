"""Means and variances over a whole run that a few wild values cannot spoil."""

import numpy as np

MOST_OUTLIERS = 0.05  # the share of a feature's samples that may be left out
_MOST_OF_DEVIATING = 0.15  # and of those that differ from its median: a rare flag is no outlier
MOST_INFLATION = 3.0  # by which they may multiply its standard deviation
_FAR_CENTRE = 4.0  # standard deviations from the mean, where only `MOST_OUTLIERS` or so can lie
_FALSE_INFLATION = 10.0  # more than `MOST_INFLATION`, as a new start loses the history
_SMALLEST_EXPONENT = -150  # of two. A float32 has no smaller number
_BINS = 142  # one for no deviation, and one for each factor of four in a float32's range


class RobustMoments:
    """Each feature's samples, summed in bins by how far they lie from its first median.

    The furthest `MOST_OUTLIERS` of them count only as far as they keep the standard deviation
    within `MOST_INFLATION` times that of the others. So ordinary data gets its ordinary moments,
    and a glitch of any size does little harm. Every bin is kept: values that turn out to be common
    count from the start, and a glitch that came first is dropped once there is more to go by.
    """

    def __init__(self, centre: np.ndarray) -> None:
        self.centre = centre.astype(np.float64)
        # The count, the sum and the sum of squares of the deviations from the centre.
        self.sums = np.zeros((3, _BINS, len(centre)))

    def binned(self, samples: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """What (rows, features) samples add to `sums`. A sample counts `weights` times."""
        features = len(self.centre)
        deviations = samples - self.centre
        bins = (np.frexp(deviations)[1] - _SMALLEST_EXPONENT) // 2
        bins = np.where(deviations == 0, 0, bins.clip(1, _BINS - 1))
        places = (bins * features + np.arange(features)).ravel()
        counts = np.ones_like(deviations) if weights is None else weights
        terms = counts, counts * deviations, counts * deviations**2
        sums = [np.bincount(places, term.ravel(), _BINS * features) for term in terms]
        return np.stack(sums).reshape(self.sums.shape)

    def mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        """For each feature. There must have been a sample."""
        used = self.sums[0].any(axis=1)
        used[0] = True
        # Row i of each array describes the samples up to the i-th bin in use.
        count, total, squares = self.sums[:, used].cumsum(axis=1)
        mean = total / np.where(count > 0, count, 1)
        variance = (squares / np.where(count > 0, count, 1) - mean**2).clip(min=0)

        deviating = count - count[0]
        most = np.minimum(MOST_OUTLIERS * (count[-1] - 1), _MOST_OF_DEVIATING * (deviating[-1] - 1))
        outliers = np.ceil(most).clip(min=0)
        core = (deviating >= deviating[-1] - outliers).argmax(axis=0)
        features = np.arange(len(self.centre))
        is_harmless = variance <= MOST_INFLATION**2 * variance[core, features]
        last = len(count) - 1 - is_harmless[::-1].argmax(axis=0)
        return self.centre + mean[last, features], variance[last, features]

    def furthest(self) -> np.ndarray:
        """The mean of each feature's furthest bin."""
        bins = _BINS - 1 - (self.sums[0, ::-1] > 0).argmax(axis=0)
        count, total, _ = self.sums[:, bins, np.arange(len(bins))]
        return self.centre + total / np.where(count > 0, count, 1)

    def false_centres(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Given the present moments, the features whose first median has proved to be a glitch."""
        is_false = (mean - self.centre) ** 2 > _FAR_CENTRE**2 * variance
        if is_false.any():
            sums = self.sums[:, :, is_false]
            is_usual = sums[0].cumsum(axis=0) > MOST_OUTLIERS * sums[0].sum(axis=0)
            count, total, squares = (sums * is_usual).sum(axis=1)
            usual_variance = squares / count - (total / count) ** 2
            is_false[is_false] = variance[is_false] > _FALSE_INFLATION**2 * usual_variance
        return is_false

    def begin_anew(self, features: np.ndarray, centre: np.ndarray) -> None:
        """For the features in that mask."""
        self.centre = np.where(features, centre, self.centre)
        self.sums[:, :, features] = 0


def median_row(samples: np.ndarray) -> np.ndarray:
    """Each feature's median, which is one of its (rows, features) samples. Zeros for no rows."""
    if not len(samples):
        return np.zeros(samples.shape[1:], samples.dtype)
    return np.quantile(samples, 0.5, axis=0, method="lower")


def float32_origin(samples: np.ndarray) -> np.ndarray:
    """What to subtract from each feature, so that float32 keeps its variation: mostly 0."""
    median = median_row(samples)
    spread = median_row(np.abs(samples - median))
    return np.where(np.abs(median) > 1000 * spread, median, 0).astype(np.float32)
