"""Giving every bar four prices that agree with one another."""

import numpy as np
import pandas as pd

from pipeline.tasks.tables.table import DataError
from pipeline.tasks.trading.prices.notes import PriceWarnings

_RANGE = ["open", "high", "low"]
_ROUNDING = 1e-3  # how far a close may lie outside its bar without counting as an error
_OUTSIDE_SHARE = 0.02  # up to this share of such closes, their bars are only widened


def complete_ranges(bars: pd.DataFrame, path: object, checked: bool, notes: PriceWarnings) -> None:
    """From each bar's own row alone. `checked` is false with `jumps=unchecked`."""

    def note(kind: str, rows: pd.Series) -> None:
        if rows.any():
            notes.add(kind, f"{path}, row {bars['row'][rows.idxmax()]}", int(rows.sum()))

    close, crossed = bars["close"], bars["high"] < bars["low"]
    if ((_by_ticker(bars, crossed, "mean") > 0.2) & (_by_ticker(bars, crossed, "sum") > 2)).any():
        raise DataError(
            f"{path}, row {bars['row'][crossed.idxmax()]}: the high is below the low, as in "
            f"{crossed.sum():,} rows. Are the columns in the order that their names say?"
        )
    bars.loc[crossed, ["high", "low"]] = bars.loc[crossed, ["low", "high"]].to_numpy()
    note("A high below its low was swapped with it", crossed)
    excess = np.fmax(bars["low"] / close * (1 - _ROUNDING), close / bars["high"] / (1 + _ROUNDING))
    outside = excess > 1
    share = _by_ticker(bars, outside, "mean")
    if checked:
        often = (share > _OUTSIDE_SHARE) & (_by_ticker(bars, outside, "sum") > 2)
        adjusted = _only_close_adjusted(bars, outside, often) if often.any() else often
        broken = ((outside & often) | (excess > 1.3)) & ~adjusted
        for field in _RANGE:
            off = (np.abs(np.abs(np.log10(bars[field] / close)) - 2) < 0.1) & ~adjusted  # by 100×
            bars.loc[off, field] = np.nan
            note("Prices in another unit than their close were read as missing", off)
    else:
        adjusted = (np.maximum(share, outside.mean()) > _OUTSIDE_SHARE) & (outside.sum() > 2)
        broken = adjusted
    # Buying at raw opens and valuing at adjusted closes would invent profits and losses.
    bars.loc[adjusted | broken, _RANGE] = np.nan
    if (untraded := adjusted & outside).any():
        bars["close untraded"] = untraded
    note("Only the close seems to be adjusted, so open, high and low were set to it", adjusted)
    note("Bars that do not hold their close were set to it", broken & ~adjusted)
    note("Bars were widened to hold their close", outside & ~adjusted & ~broken)
    bars["open"] = bars["open"].fillna(close)
    bars["high"] = np.fmax(bars["high"], np.maximum(bars["open"], close))
    bars["low"] = np.fmin(bars["low"], np.minimum(bars["open"], close))


def _only_close_adjusted(bars: pd.DataFrame, outside: pd.Series, often: pd.Series) -> pd.Series:
    """Unlike a few bad closes, an adjustment also pushes the others to one end of their bars."""
    place = ((bars["close"] - bars["low"]) / (bars["high"] - bars["low"]) - 0.5).mask(outside)
    lean = _by_ticker(bars, place, "mean") / _by_ticker(bars, place, "sem").clip(lower=0.02)
    adjusted = often & ((_by_ticker(bars, outside, "mean") > 0.5) | (lean.abs() > 3))
    # Where most of many tickers show it, it is the vendor's way, and hides in the others' ranges.
    most = bars["ticker"][adjusted].nunique() > max(bars["ticker"].nunique() / 2, 4)
    return adjusted | most


def _by_ticker(bars: pd.DataFrame, values: pd.Series, statistic: str) -> pd.Series:
    return values.groupby(bars["ticker"], observed=True).transform(statistic)
