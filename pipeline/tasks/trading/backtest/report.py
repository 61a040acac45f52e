"""A backtest's result, as a report and files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pipeline.tasks.tables.writing import csv_bytes
from pipeline.tasks.trading.backtest.accounts import Account, positions, profits, summarise
from pipeline.tasks.trading.backtest.baselines import BASELINES, buy_and_hold, random_policy
from pipeline.tasks.trading.backtest.evidence import RIVALS, sharpe_difference, verdict
from pipeline.tasks.trading.backtest.playing import TaskOptions, Window, play
from pipeline.tasks.trading.backtest.plot import draw_backtest
from pipeline.tasks.trading.backtest.unseen import bars_per_year
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.periods import MIN_BARS
from pipeline.tasks.trading.prices.reading import Prices

FILE_NAMES = ("equity.csv", "trades.csv", "positions.csv", "report.json", "backtest.png")
RANDOM_ACCOUNTS = 20
TEST_WAS_SEEN = "The test period may have served to train or choose this agent."
_COSTS = (0, 0.001, 0.0025, 0.005)


@dataclass(frozen=True)
class Entrant:
    name: str
    windows: list[Window]  # one, unless it walks forward
    facts: Mapping[str, Any]  # what the report says about its run


def run_backtest(
    market: Market, options: TaskOptions, entrants: list[Entrant], prices: Prices, notes: list[str]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The report, and the contents of each file. `agent` is the mean over the runs."""
    played = [play(entrant.windows, options) for entrant in entrants]
    agents, trades = [accounts[0] for accounts, _ in played], [own for _, own in played]
    baselines = {name: baseline(market, options) for name, baseline in BASELINES.items()}
    benchmark = baselines["buy_and_hold"]
    randoms, _ = play([Window(market, random_policy(market, options))], options, RANDOM_ACCOUNTS)
    yearly, span = bars_per_year(market), market.periods["test"]
    metrics = [account.metrics(yearly, benchmark) for account in agents]
    spread = summarise(metrics)
    chance = summarise([account.metrics(yearly, benchmark) for account in randoms])
    differences = {name: sharpe_difference(agents, own, yearly) for name, own in baselines.items()}
    start, end = market.date_range("test")
    validation = None if TEST_WAS_SEEN in notes else _validation_leads(options, entrants, yearly)
    seeds = len({entrant.facts["seed"] for entrant in entrants})
    by_ticker = pd.concat([profits(market, own) for own in trades], axis=1).mean(axis=1)
    report = {
        "verdict": verdict(differences, any(own.traded for own in agents), seeds, validation),
        "period": {"start": start, "end": end, "bars": len(span), "bars_per_year": yearly},
        "data": None if options.data is None else str(options.data),
        "reading": prices.understood,
        "checksum": market.checksum(len(market.dates)),
        "tickers": market.tickers,
        "capital": options.capital,
        "fee": options.fee,
        "slippage": getattr(options, "slippage", 0.0),
        "agent": spread.pop("mean"),
        **{name: account.metrics(yearly, benchmark) for name, account in baselines.items()},
        "random": chance.pop("mean"),
        "agent_spread": spread if len(agents) > 1 else None,
        "random_spread": chance,
        "sharpe_difference": differences,
        "validation_sharpe_difference": validation,
        "profit_by_ticker": by_ticker.sort_values(ascending=False).to_dict(),
        "return_by_cost": [_at_cost(market, options, entrants, cost) for cost in _COSTS],
        "windows": _by_window(entrants[0].windows, agents, benchmark),
        "runs": [dict(own.facts) | figures for own, figures in zip(entrants, metrics, strict=True)],
        "warnings": prices.repairs + notes,
    }
    dates = market.dates[span.start :]
    equity = {"agent": np.mean([own.equity for own in agents], 0), "buy_and_hold": benchmark.equity}
    if len(agents) > 1:
        equity |= {f"agent_{e.name}": own.equity for e, own in zip(entrants, agents, strict=True)}
    held = [positions(market, *own) for own in zip(trades, agents, strict=True)]
    contents = (
        csv_bytes(pd.DataFrame({"date": dates} | equity)),
        csv_bytes(_by_run(entrants, trades)),
        csv_bytes(_by_run(entrants, held)),
        json.dumps(report, indent=2, allow_nan=False).encode() + b"\n",
        draw_backtest(dates, agents, baselines, randoms, held, report),
    )
    return report, dict(zip(FILE_NAMES, contents, strict=True))


def _validation_leads(
    options: TaskOptions, entrants: list[Entrant], yearly: float
) -> dict[str, float] | None:
    """The agents' Sharpe ratio less each rival's, as a mean over the seeds and windows."""
    leads = []
    for windows in zip(*(entrant.windows for entrant in entrants), strict=True):
        market = windows[0].market.tested_on(windows[0].market.periods["validation"])
        span = market.periods["test"]
        if market.has_bar[span.start : span.stop].sum(0).max() < MIN_BARS:
            return None
        accounts = [BASELINES[name](market, options) for name in RIVALS]
        accounts += [play([Window(market, window.policy)], options)[0][0] for window in windows]
        ratios = np.array([own.metrics(yearly, own)["sharpe_ratio"] or 0 for own in accounts])
        leads.append(ratios[len(RIVALS) :].mean() - ratios[: len(RIVALS)])
    return dict(zip(RIVALS, np.mean(leads, axis=0).tolist(), strict=True))


def _at_cost(
    market: Market, options: TaskOptions, entrants: list[Entrant], cost: float
) -> dict[str, float]:
    """Total returns, if a trade cost this share of its value in all."""
    options = replace(options, fee=cost)
    if isinstance(options, StocksOptions):
        options = replace(options, slippage=0.0)
    agents = [play(entrant.windows, options)[0][0] for entrant in entrants]
    held = buy_and_hold(market, options)
    return {"cost": cost, "agent": _gain(agents), "buy_and_hold": _gain([held])}


def _by_window(
    windows: list[Window], agents: list[Account], benchmark: Account
) -> list[dict[str, Any]]:
    rows, origin = [], windows[0].market.periods["test"].start
    for market, _ in windows:
        span = market.periods["test"]
        bars = span[0] - origin, span[-1] - origin
        gains = {"agent": _gain(agents, *bars), "buy_and_hold": _gain([benchmark], *bars)}
        rows.append(dict(zip(("start", "end"), market.date_range("test"), strict=True)) | gains)
    return rows


def _gain(accounts: list[Account], first: int = 0, last: int = -1) -> float:
    before, after = np.mean([account.equity[[first, last]] for account in accounts], axis=0)
    return float(after / before - 1) if before > 0 else 0.0


def _by_run(entrants: list[Entrant], frames: list[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0]
    jobs = [int(own.name) if own.name.isdecimal() else own.name for own in entrants]
    return pd.concat([frame.assign(run=job) for frame, job in zip(frames, jobs, strict=True)])
