"""Small price files for the trading tests."""

from pathlib import Path

import numpy as np
import pandas as pd


def random_walk(bars=100, tickers="ABC", seed=0, volatility=0.02):
    """Long bars whose expected price is always the latest one. `tomorrow` is the next return."""
    generator, frames = np.random.default_rng(seed), []
    for ticker in tickers:
        moves = generator.normal(-(volatility**2) / 2, volatility, bars)
        close = 100 * np.exp(moves.cumsum())
        open_, reach = np.append(100, close[:-1]), 1 + generator.uniform(0, 0.01, bars)
        columns = {
            "date": pd.bdate_range("2020-01-01", periods=bars),
            "ticker": ticker,
            "open": open_,
            "high": np.maximum(open_, close) * reach,
            "low": np.minimum(open_, close) / reach,
            "close": close,
            "volume": generator.integers(0, 5, bars) * 100,
            "tomorrow": np.append(moves[1:], 0),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def saved(frame, name="prices.csv"):
    frame.to_csv(name, index=False)
    return str(Path(name).absolute())


def from_bars(**tickers):
    """Each bar is a close, (open, high, low, close), or None for a missing one."""
    rows = [
        (date, ticker, *(bar if isinstance(bar, tuple) else [bar] * 4))
        for ticker, bars in tickers.items()
        for date, bar in zip(pd.date_range("2020-01-01", periods=len(bars)), bars, strict=True)
        if bar is not None
    ]
    return pd.DataFrame(rows, columns=["date", "ticker", "open", "high", "low", "close"])


def for_training(**tickers):
    """Env options under which the given bars are exactly the training period."""
    count = len(next(iter(tickers.values())))
    frame = from_bars(**{name: [*bars, *[bars[-1]] * 4] for name, bars in tickers.items()})
    return {"data": saved(frame), "validation_start": f"2020-01-{count + 1:02}", "jumps": "keep"}
