"""From a saved agent, the latest prices and the user's holdings to orders."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.artifacts.saved_models import open_checkpoint
from pipeline.commands.backtest.agents import GreedyPolicy, rules_for_testing
from pipeline.commands.orders.options import OrdersOptions
from pipeline.commands.paths import run_folder
from pipeline.errors import ConfigError, RunError
from pipeline.system.messages import logger
from pipeline.tasks.tables.writing import csv_bytes
from pipeline.tasks.trading.backtest.unseen import latest_market
from pipeline.tasks.trading.holdings import read_holdings
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.prices.names import PRICES
from pipeline.tasks.trading.prices.notes import date_text
from pipeline.tasks.trading.prices.reading import Prices, load_prices
from pipeline.tasks.trading.sizing import expensive_shares
from pipeline.tasks.trading.stocks import Stocks


def orders(config: OrdersOptions) -> None:
    """Prints them as CSV, sales first. All else goes to standard error."""
    if config.data is None:
        raise ConfigError("data must be a price file that ends with the latest close.")
    run = run_folder(config.run)
    saved = open_checkpoint(run, config.checkpoint, for_env=True, replaced=["env.data"])
    options, policy = rules_for_testing(run, saved["config"]["env"], config), GreedyPolicy(saved)
    if not isinstance(options, StocksOptions) or policy.recurrent:
        raise RunError(
            f"The agent in {run} acts on the course of its episode, which holdings do not give. "
            "Orders need an agent from env=stocks without a recurrent model."
        )
    bars = _at_traded_level(load_prices(options.data, options))
    market, notes = latest_market(bars, options, saved["provenance"])
    if not market.last_close[-1].all():
        raise ConfigError(
            f"{options.data} adjusts only its closes, so it lacks the last traded price of "
            f"{market.tickers[market.last_close[-1].argmin()]}. Give it both closes, or fresh ones."
        )
    held = np.zeros(len(market.tickers))
    if config.holdings is not None:
        held = read_holdings(Path(config.holdings).expanduser(), market.tickers, options)
    simulator, close = Stocks(market, options, 1), market.last_close[-1]
    simulator.hold(len(market.dates) - 1, np.array([config.cash]), held)
    wealth = float(simulator.wealth[0])
    if wealth <= 0 or (config.cash < 0 and not options.on_margin):
        raise ConfigError(f"cash={config.cash:g} leaves this agent nothing to trade with.")
    expensive = expensive_shares(market, replace(options, capital=wealth), market.periods["test"])
    for note in filter(None, [*notes, expensive]):
        logger.warning(note)
    wanted = simulator.orders(policy(simulator.observe(), np.ones(1, bool)))
    cash, fills = simulator.fill(wanted, close[None])
    logger.info(
        f"Orders for the open after {date_text(market.dates[-1])}. At that close the wealth is "
        f"{wealth:,.2f}, and the orders would leave {cash[0]:,.2f} in cash."
    )
    sys.stdout.write(csv_bytes(_table(market.tickers, fills.shares[0], close)).decode("utf-8-sig"))


def _at_traded_level(prices: Prices) -> pd.DataFrame:
    """Shares are bought at traded prices. The agent's inputs do not depend on the level."""
    bars = prices.bars
    last = bars.groupby("ticker")["close"].transform("last")
    traded = prices.traded[bars["ticker"]].to_numpy()
    return bars.assign(**{field: bars[field] / last * traded for field in PRICES})


def _table(tickers: list[str], shares: np.ndarray, close: np.ndarray) -> pd.DataFrame:
    frame = {
        "ticker": tickers,
        "side": np.where(shares > 0, "buy", "sell"),
        "shares": np.abs(shares).astype(float if (shares % 1).any() else np.int64),
        "last_close": [float(f"{price:.12g}") for price in close],
        "value": (np.abs(shares) * close).round(2),
    }
    return pd.DataFrame(frame)[shares != 0].sort_values("side", ascending=False, kind="stable")
