"""The prices for a backtest, the run's own or newer ones, checked against its training data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pipeline.tasks.tables.table import DataError
from pipeline.tasks.trading.indicators import LONGEST_INDICATOR_BARS, TURBULENCE_BARS
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import Options
from pipeline.tasks.trading.periods import MIN_BARS
from pipeline.tasks.trading.prices.notes import date_text


def unseen_market(
    bars: pd.DataFrame, options: Options, trained: Mapping[str, Any], chosen: bool, may_differ: bool
) -> tuple[Market, list[str]]:
    """The market, with the run's tickers, scalers and first test date, and any warnings.

    `trained` is the env's provenance. `chosen` is true if the prices are expected to differ.
    With `may_differ`, other prices before the test period get a warning, and are not refused.
    """
    name, notes = options.data or "The built-in example", list[str]()
    market = _trained_market(bars, trained, name, notes)
    test, test_start = market.periods["test"], trained["periods"]["test"][0]
    if market.checksum(test.start) != trained["checksum_before_test"]:
        if not chosen and not may_differ:
            raise DataError(
                f"{name} has changed since training, before the test period began on {test_start}. "
                f"Restore it, or backtest on it as it is now with data={name}"
            )
        notes.append(f"Before the test period, {name} differs from the prices used in training.")
    elif not chosen and market.checksum(len(market.dates)) != trained["checksum"]:
        notes.append(f"{name} has changed since training, in its test period only.")
    if len(test) < MIN_BARS:
        raise DataError(
            f"{name} ends on {date_text(market.dates[-1])}, but the test period begins on "
            f"{test_start}. Earlier bars served to train or choose the agent."
        )
    _require_same_bars(market, trained, name)
    return market, notes + _short_history(options, test.start, "the test period")


def latest_market(
    bars: pd.DataFrame, options: Options, trained: Mapping[str, Any]
) -> tuple[Market, list[str]]:
    """Return the market for a decision at the last close, and any warnings."""
    notes: list[str] = []
    market = _trained_market(bars, trained, options.data, notes)
    if len(market.dates) < MIN_BARS:
        raise DataError(f"{options.data} has one date. The agent's inputs need earlier bars too.")
    _require_same_bars(market, trained, options.data)
    last = len(market.dates) - 1
    if stale := [t for t, has in zip(market.tickers, market.has_bar[last], strict=True) if not has]:
        notes.append(f"The last date has no bar for {_some(stale)}.")
    notes += _short_history(options, last, "the last one")
    return market.tested_on(range(last, last + 1)), notes


def bars_per_year(market: Market) -> float:
    """Counted in the data, which suits exchange hours, crypto and monthly bars alike."""
    days = (market.dates[-1] - market.dates[0]) / np.timedelta64(1, "D")
    return float((len(market.dates) - 1) * 365.25 / days)


def _trained_market(
    bars: pd.DataFrame, trained: Mapping[str, Any], name: object, notes: list[str]
) -> Market:
    validation_start, test_start = (trained["periods"][key][0] for key in ("validation", "test"))
    bars = _same_tickers(bars, trained, name, notes)
    return Market(bars, validation_start, test_start, trained["scalers"])


def _require_same_bars(market: Market, trained: Mapping[str, Any], name: object) -> None:
    if not 0.5 < market.bar_seconds / trained["bar_seconds"] < 2:
        raise DataError(
            f"{name} has a bar every {market.bar_seconds:,.0f} seconds, but the agent was trained "
            f"on one every {trained['bar_seconds']:,.0f}."
        )


def _short_history(options: Options, bars: int, before: str) -> list[str]:
    with_turbulence = getattr(options, "eval_turbulence_threshold", None) is not None
    history = TURBULENCE_BARS + 1 if with_turbulence else LONGEST_INDICATOR_BARS
    note = f"Only {bars} bars come before {before}. The agent's inputs look back up to {history}."
    return [note] if bars < history else []


def _same_tickers(
    bars: pd.DataFrame, trained: Mapping[str, Any], name: object, notes: list[str]
) -> pd.DataFrame:
    wanted, found = trained["tickers"], set(bars["ticker"].unique())
    if len(wanted) == len(found) == 1 and wanted[0] not in found:  # named after its file, perhaps
        notes.append(f"The agent was trained on {wanted[0]}, and is tested on {found.pop()}.")
        return bars
    if missing := [ticker for ticker in wanted if ticker not in found]:
        raise DataError(f"{name} lacks tickers that the agent was trained on: {_some(missing)}.")
    if extra := sorted(found - set(wanted)):
        notes.append(f"The agent was not trained on {_some(extra)}, which it leaves out.")
    return bars[bars["ticker"].isin(wanted)]


def _some(tickers: list[str]) -> str:
    return ", ".join(tickers[:8]) + (f" and {len(tickers) - 8} more" if tickers[8:] else "")
