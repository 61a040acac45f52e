"""Technical indicators and turbulence. A row depends on no later row, and on no price level."""

import numpy as np
import pandas as pd

from pipeline.errors import ConfigError
from pipeline.tasks.trading.market import Market, forward_fill

INDICATORS = (
    "return",
    "macd",
    "upper_band",
    "lower_band",
    "sma_30",
    "sma_60",
    "rsi_30",
    "cci_30",
    "dx_30",
)
LONGEST_INDICATOR_BARS = 60
TURBULENCE_BARS = 252
_MAX_TURBULENCE_TICKERS = 200  # a covariance needs clearly more bars than tickers
_RATIO_UNIT = 0.1  # a tenth of the close counts as 1
_FLAT = 1e-9  # of the close: a smaller spread is rounding


def indicators(high: np.ndarray, low: np.ndarray, close: np.ndarray) -> np.ndarray:
    """(bars, INDICATORS) for one ticker's own bars. The first rows use what history there is."""
    closes = pd.Series(close)
    change = np.diff(close, prepend=close[0])
    middle, spread = _mean(close, 20), 2 * closes.rolling(20, 1).std(ddof=0).to_numpy()
    macd = (closes.ewm(span=12).mean() - closes.ewm(span=26).mean()).to_numpy()
    levels = [middle + spread, middle - spread, _mean(close, 30), _mean(close, 60)]
    ratios = [np.log(close / (close - change)), macd / close, *(x / close - 1 for x in levels)]
    rise, fall = np.diff(high, prepend=high[0]), -np.diff(low, prepend=low[0])
    upward = rise * ((rise > fall) & (rise > 0))
    downward = fall * ((fall > rise) & (fall > 0))
    oscillators = [
        _balance(np.maximum(change, 0), np.maximum(-change, 0)),  # RSI / 50 - 1
        _cci((high + low + close) / 3, 30) / 100,
        np.abs(_balance(upward, downward)),  # DX / 100; the true range cancels
    ]
    return np.stack([*(ratio / _RATIO_UNIT for ratio in ratios), *oscillators], axis=1)


def turbulence(market: Market) -> np.ndarray:
    """The squared Mahalanobis distance of a bar's returns from the previous 252, per ticker.

    It is near 1 on an ordinary day for any number of tickers. A ticker counts if it has this bar
    and was listed for the whole window.
    """
    count, width = market.close.shape
    if width > _MAX_TURBULENCE_TICKERS:
        raise ConfigError(
            f"Turbulence works for up to {_MAX_TURBULENCE_TICKERS} tickers, not {width}. "
            "Set both turbulence thresholds to null."
        )
    returns, before = np.zeros((count, width)), market.last_close[:-1]
    np.divide(market.last_close[1:] - before, before, out=returns[1:], where=before > 0)
    result, chunk = np.zeros(count), max(32, 500_000 // width**2)
    for start in range(TURBULENCE_BARS + 1, count, chunk):
        today = np.arange(start, min(start + chunk, count))
        counted = market.has_bar[today] & (market.last_close[today - TURBULENCE_BARS - 1] > 0)
        result[today] = _distances(returns[start - TURBULENCE_BARS : today[-1] + 1], counted)
    return result


def stock_inputs(market: Market) -> np.ndarray:
    """(dates, tickers, inputs): whether there is a bar, the indicators, the user's features."""
    own = np.zeros((*market.close.shape, 1 + len(INDICATORS)), np.float32)
    own[..., 0] = market.has_bar
    for column, rows in enumerate(market.has_bar.T):
        values = np.full((len(rows), len(INDICATORS)), np.nan)
        values[rows] = indicators(
            *(x[rows, column] for x in (market.high, market.low, market.close))
        )
        own[:, column, 1:] = forward_fill(values)
    return np.concatenate([own, market.features], axis=2) if market.features.size else own


def _distances(returns: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each row of `returns` after the first window."""
    window, history = TURBULENCE_BARS, returns[:-1]
    entering, leaving = history[window:], history[:-window]
    first = history[:window]
    sums = np.concatenate([first.sum(0)[None], entering - leaving]).cumsum(0)
    changes = _outer(entering) - _outer(leaving)
    products = np.concatenate([(first.T @ first)[None], changes]).cumsum(0)
    covariance = (products - _outer(sums) / window) / (window - 1)
    variance = np.einsum("tii->ti", covariance)  # a view of the diagonals
    counted = counted & (variance > 1e-14)
    covariance *= _outer(counted)
    variance += np.where(counted, 1e-8 * variance, 1.0)  # for perfectly correlated tickers
    centred = (returns[window:] - sums / window) * counted
    distance = (centred * np.linalg.solve(covariance, centred[..., None])[..., 0]).sum(1)
    return distance / np.maximum(counted.sum(1), 1)


def _outer(rows: np.ndarray) -> np.ndarray:
    return rows[:, :, None] * rows[:, None, :]


def _mean(values: np.ndarray, bars: int) -> np.ndarray:
    return pd.Series(values).rolling(bars, 1).mean().to_numpy()


def _balance(up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """(up - down) / (up + down), after Wilder's smoothing over 30 bars."""
    up, down = (pd.Series(x).ewm(alpha=1 / 30).mean().to_numpy() for x in (up, down))
    return np.divide(up - down, up + down, out=np.zeros_like(up), where=up + down > 0)


def _cci(typical: np.ndarray, bars: int) -> np.ndarray:
    mean, distance = _mean(typical, bars), np.zeros_like(typical)
    for lag in range(min(bars, len(typical))):
        distance[lag:] += np.abs(typical[: len(typical) - lag] - mean[lag:])
    distance /= np.minimum(np.arange(1, len(typical) + 1), bars)
    moving = distance > _FLAT * typical
    return np.divide(typical - mean, 0.015 * distance, out=np.zeros_like(mean), where=moving)
