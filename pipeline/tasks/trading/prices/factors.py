"""Adjusting closes by a cumulative factor. Some vendors multiply by theirs, and others divide."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from pipeline.tasks.trading.prices.names import is_divisor_name


def adjusted_closes(
    bars: Mapping[str, np.ndarray], factor: np.ndarray, name: str, warn: Callable[[str], None]
) -> np.ndarray:
    """Whichever way takes the jumps out of the closes where the factor changes. NaN if neither."""
    frame = pd.DataFrame({"close": bars["close"], "factor": np.where(factor > 0, factor, np.nan)})
    order = np.argsort(bars["date"], kind="stable")
    tickers = pd.Series(bars["ticker"])
    by_ticker = np.log(frame.take(order)).groupby(tickers)
    steps = by_ticker.diff().dropna().query("factor != 0")
    jumps = {power: ((steps["close"] + power * steps["factor"]) ** 2).sum() for power in (-1, 0, 1)}
    best = min(jumps, key=jumps.__getitem__)
    usual = -1 if is_divisor_name(name) else 0
    power = best if jumps[best] < jumps[usual] / 2 else usual
    if power == 0:
        if len(steps):
            warn(f"The closes do not show how the factor {name!r} applies, so it was not used")
        return np.full(len(factor), np.nan)
    if power == usual:
        return (frame["close"] / frame["factor"]).to_numpy()
    latest = frame["factor"].take(order).groupby(tickers).transform("last")
    return (frame["close"] * (frame["factor"] / latest).sort_index() ** power).to_numpy()
