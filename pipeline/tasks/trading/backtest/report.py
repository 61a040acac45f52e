"""A backtest's result, as files and as a table for the terminal."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipeline.tasks.tables.writing import csv_bytes
from pipeline.tasks.trading.backtest.accounts import Account, summarise
from pipeline.tasks.trading.backtest.playing import (
    Policy,
    TaskOptions,
    buy_and_hold,
    play,
    random_policy,
)
from pipeline.tasks.trading.backtest.plot import draw_backtest
from pipeline.tasks.trading.backtest.unseen import bars_per_year
from pipeline.tasks.trading.market import Market

FILE_NAMES = ("equity.csv", "trades.csv", "report.json", "backtest.png")
RANDOM_ACCOUNTS = 20
_COLUMNS = {
    "total_return": ("return", "{:.1%}"),
    "sharpe_ratio": ("Sharpe", "{:.2f}"),
    "max_drawdown": ("drawdown", "{:.1%}"),
    "turnover": ("turnover", "{:,.1f}"),
    "fees": ("fees", "{:,.0f}"),
}


@dataclass(frozen=True)
class Entrant:
    name: str
    policy: Policy
    facts: Mapping[str, Any]  # what the report says about its run


def run_backtest(
    market: Market, options: TaskOptions, entrants: list[Entrant], notes: list[str]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The report, and the contents of each file. `agent` is the mean over the runs."""
    agents: list[Account] = []
    trades = []
    for entrant in entrants:
        [account], own = play(market, options, entrant.policy)
        agents.append(account)
        job = int(entrant.name) if entrant.name.isdecimal() else entrant.name
        trades.append(own.assign(run=job) if len(entrants) > 1 else own)
    benchmark = buy_and_hold(market, options)
    randoms, _ = play(market, options, random_policy(market, options), RANDOM_ACCOUNTS)
    yearly, span = bars_per_year(market), market.periods["test"]
    metrics = [account.metrics(yearly) for account in agents]
    spread, chance = summarise(metrics), summarise([own.metrics(yearly) for own in randoms])
    start, end = market.date_range("test")
    report = {
        "period": {"start": start, "end": end, "bars": len(span), "bars_per_year": yearly},
        "data": None if options.data is None else str(options.data),
        "checksum": market.checksum(len(market.dates)),
        "tickers": market.tickers,
        "capital": options.capital,
        "agent": spread.pop("mean"),
        "buy_and_hold": benchmark.metrics(yearly),
        "random": chance.pop("mean"),
        "agent_spread": spread if len(agents) > 1 else None,
        "random_spread": chance,
        "runs": [dict(own.facts) | figures for own, figures in zip(entrants, metrics, strict=True)],
        "warnings": notes,
    }
    dates = market.dates[span.start :]
    equity = {"agent": np.mean([own.equity for own in agents], 0), "buy_and_hold": benchmark.equity}
    if len(agents) > 1:
        equity |= {f"agent_{e.name}": own.equity for e, own in zip(entrants, agents, strict=True)}
    contents = (
        csv_bytes(pd.DataFrame({"date": dates} | equity)),
        csv_bytes(pd.concat(trades)),
        json.dumps(report, indent=2, allow_nan=False).encode() + b"\n",
        draw_backtest(dates, agents, benchmark, randoms),
    )
    return report, dict(zip(FILE_NAMES, contents, strict=True))


def summary_text(report: Mapping[str, Any]) -> str:
    rows = {"agent": report["agent"]}
    if spread := report["agent_spread"]:
        rows = {f"agent, mean of {len(report['runs'])}": report["agent"]}
        rows |= {"  std": spread["std"], "  lowest": spread["min"], "  highest": spread["max"]}
    rows |= {"buy and hold": report["buy_and_hold"]}
    rows |= {f"random, mean of {RANDOM_ACCOUNTS}": report["random"]}
    lines = [
        "Test period: {start} to {end}, {bars:,} bars".format(**report["period"]),
        " " * 20 + "".join(f"{title:>11}" for title, _ in _COLUMNS.values()),
    ]
    for name, row in rows.items():
        cells = [
            "-" if row[k] is None else form.format(row[k]) for k, (_, form) in _COLUMNS.items()
        ]
        lines.append(f"{name:<20}" + "".join(f"{cell:>11}" for cell in cells))
    return "\n".join(lines)
