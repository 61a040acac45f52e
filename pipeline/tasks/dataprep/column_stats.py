"""Statistics of one column on the training rows, as rules and agents need them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

_BINS, _TEXT_SAMPLE = 8, 300
STATISTICS = (
    *("missing_share", "distinct", "distinct_share", "mode_share"),
    *("whole", "positive", "non_negative", "mean", "deviation", "skew", "kurtosis"),
    *("minimum", "lower_quartile", "median", "upper_quartile", "maximum", "mode"),
    *("rare_share", "digit_share", "words"),
    *("linear_fit", "label_fit", "gap_fit", "rank_gain", "log_gain", "bins_gain"),
)


@dataclass(frozen=True)
class ColumnStats:
    statistics: np.ndarray  # in the order of STATISTICS, each within a few units of 0
    missing_share: float
    distinct: int
    minimum: float = 0.0
    maximum: float = 0.0
    whole: bool = False
    digit_share: float = 0.0  # of the cells that hold a digit
    words: float = 0.0  # in a cell, on average
    dates: bool = False


def target_matrix(target: np.ndarray, classification: bool) -> np.ndarray:
    """(rows, outputs), centred, and with a sum of squares of 1."""
    matrix = pd.get_dummies(target).to_numpy(float) if classification else target[:, None]
    matrix = matrix - matrix.mean(0)
    return matrix / np.linalg.norm(matrix)


def describe(cells: np.ndarray, target: np.ndarray) -> ColumnStats:
    """`target` is a `target_matrix`."""
    gaps = pd.isna(cells)
    values = cells[~gaps]
    if not len(values):
        return ColumnStats(_vector({"missing_share": 1.0}), 1.0, 0)
    codes, labels = pd.factorize(values)
    counts, known = np.bincount(codes), target[~gaps] - target[~gaps].mean(0)
    shared = {
        "missing_share": np.sqrt(gaps.mean()),
        "distinct": np.log(len(labels)) / 4,
        "distinct_share": len(labels) / len(values),
        "mode_share": counts.max() / len(values),
        "rare_share": counts[counts < 10].sum() / len(values),
        "label_fit": _group_fit(codes, known),
        "gap_fit": _linear_fit(gaps.astype(float), target),
    }
    if values.dtype.kind != "f":
        sample = pd.Series(values[:_TEXT_SAMPLE], dtype=object)
        digits = float(sample.str.contains("[0-9]").mean())
        words = float(sample.str.count(r"[^\W\d]+").mean())
        own = {"digit_share": digits, "words": np.log1p(words)}
        dates = bool(sample.str.fullmatch(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?").mean() > 0.9)
        facts = ColumnStats(_vector(shared | own), gaps.mean(), len(labels))
        return replace(facts, digit_share=digits, words=words, dates=dates)
    with np.errstate(all="ignore"):  # huge values overflow, and `_vector` clips them
        own = _number_statistics(values, labels[counts.argmax()], known)
    low, high = values.min(), values.max()
    return ColumnStats(
        _vector(shared | own), gaps.mean(), len(labels), low, high, bool(own["whole"])
    )


def _number_statistics(values: np.ndarray, mode: float, target: np.ndarray) -> dict[str, float]:
    mean, std, low = values.mean(), values.std(), values.min()
    z = (values - mean) / (std or 1)
    landmarks = [*np.quantile(z, [0, 0.25, 0.5, 0.75, 1]), (mode - mean) / (std or 1)]
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    linear = _linear_fit(z, target)
    logs = np.log(values) if low > 0 else np.log1p(values - low)
    names = "minimum", "lower_quartile", "median", "upper_quartile", "maximum", "mode"
    return dict(zip(names, np.arcsinh(landmarks) / 2, strict=True)) | {
        "whole": not (values % 1).any(),
        "positive": low > 0,
        "non_negative": low >= 0,
        "mean": np.arcsinh(mean) / 8,
        "deviation": np.arcsinh(std) / 8,
        "skew": np.arcsinh(np.mean(z**3)) / 2,
        "kurtosis": np.arcsinh(np.mean(z**4) - 3) / 3,
        "linear_fit": linear,
        # How much more of the target a column would explain in another shape.
        "rank_gain": 4 * (_linear_fit(ranks.astype(float), target) - linear),
        "log_gain": 4 * (_linear_fit(logs, target) - linear),
        "bins_gain": 4 * (_group_fit(ranks * _BINS // (2 * len(values)), target) - linear),
    }


def _linear_fit(values: np.ndarray, target: np.ndarray) -> float:
    """The correlation, from 0 to 1."""
    centred = values - values.mean()
    return float(np.linalg.norm(centred @ target) / (np.linalg.norm(centred) or 1))


def _group_fit(codes: np.ndarray, target: np.ndarray) -> float:
    """The correlation ratio, less what as many random groups would reach."""
    counts = np.bincount(codes)
    sums = np.stack([np.bincount(codes, output) for output in target.T], axis=1)
    explained = ((sums**2).sum(1) / counts.clip(1)).sum()
    chance = (np.count_nonzero(counts) - 1) / max(1, len(codes) - 1) * (target**2).sum()
    return float(np.sqrt(max(0, explained - chance)))


def _vector(named: dict[str, float]) -> np.ndarray:
    values = np.array([named.get(name, 0) for name in STATISTICS], np.float64)
    return np.nan_to_num(values).clip(-4, 4).astype(np.float32)
