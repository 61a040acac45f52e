"""The test period from end to end, under the same rules as in training."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.tasks.trading.backtest.accounts import Account, TradeLog, joined
from pipeline.tasks.trading.fills import Fills
from pipeline.tasks.trading.limit_orders import LimitOrders
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from pipeline.tasks.trading.stocks import Stocks

# From a batch of observations, and which of them begin an episode, to a batch of actions.
Policy = Callable[[Any, np.ndarray], Any]
TaskOptions = StocksOptions | LimitOrdersOptions


class Window(NamedTuple):
    """A policy, and the market on whose test period it trades."""

    market: Market
    policy: Policy


def play(
    windows: Sequence[Window], options: TaskOptions, accounts: int = 1
) -> tuple[list[Account], pd.DataFrame]:
    """Several accounts side by side, and the trades of the first.

    Each window begins on the last bar of the one before, and takes over its accounts.
    """
    cash = np.full(accounts, float(options.capital))
    held, parts, trades = np.zeros((accounts, len(windows[0].market.tickers))), [], []
    for market, policy in windows:
        log = TradeLog(market, accounts)
        if isinstance(options, StocksOptions):
            simulator = Stocks(market, options, accounts)
            simulator.hold(market.periods["test"].start, cash, held)
            parts.append(play_stocks(simulator, _ordering(simulator, policy), log))
            cash, held = simulator.cash, simulator.held
        else:
            parts.append(_play_limit_orders(market, options, policy, log, cash))
            cash = np.array([account.equity[-1] for account in parts[-1]])
        trades.append(log.trades())
    return [joined(list(own)) for own in zip(*parts, strict=True)], pd.concat(
        trades, ignore_index=True
    )


def play_stocks(
    simulator: Stocks, orders: Callable[[int], np.ndarray], trade_log: TradeLog
) -> list[Account]:
    """`orders` takes the number of bars played so far."""
    steps = len(simulator.market.periods["test"]) - 1
    equity = np.tile(simulator.wealth, (steps + 1, 1))
    exposure, interest = np.zeros((2, simulator.count))
    for step in range(steps):
        simulator.trade(orders(step))
        equity[step + 1] = wealth = simulator.wealth
        gross = np.abs(simulator.held) @ simulator.market.last_close[simulator.bar[0]]
        exposure += gross / np.where(wealth > 0, wealth, np.inf)
        interest += simulator.interest
        account, ticker = np.nonzero(simulator.fills.shares)
        fills = Fills(*(values[account, ticker] for values in simulator.fills))
        trade_log.record(account, simulator.bar[account], ticker, fills)
    return trade_log.accounts(equity, exposure / steps, interest)


def _ordering(simulator: Stocks, policy: Policy) -> Callable[[int], np.ndarray]:
    def orders(step: int) -> np.ndarray:
        return simulator.orders(policy(simulator.observe(), np.full(simulator.count, step == 0)))

    return orders


def _play_limit_orders(
    market: Market,
    options: LimitOrdersOptions,
    policy: Policy,
    trade_log: TradeLog,
    capital: np.ndarray,
) -> list[Account]:
    """Each ticker has an equal part of the capital, which goes through episode after episode."""
    span, accounts = market.periods["test"], len(capital)
    traded = np.flatnonzero(market.has_bar[span.start : span.stop].sum(0) > 1)
    account, ticker = np.repeat(np.arange(accounts), len(traded)), np.tile(traded, accounts)
    simulator = LimitOrders(market, options, len(ticker))
    first, last = simulator.period_first[ticker], simulator.period_last[ticker]
    wealth, (shares, invested, total) = capital[account] / len(traded), np.zeros((3, len(ticker)))
    changes, starting = np.zeros((len(span), accounts)), np.ones(len(ticker), bool)
    for step in range((last - first).max()):
        # A ticker that has run out of bars keeps its row, and repeats its last step unrecorded.
        live = first + step < last
        starting |= ~live
        simulator.reset_at(starting, np.minimum(first + step, last - 1)[starting])
        reward, starting, _ = simulator.step(policy(simulator.observe(), starting))
        date = simulator.series.date[simulator.bar]
        bought, sold = (live & (price > 0) for price in (simulator.buy_price, simulator.sell_price))
        shares = np.where(bought, wealth / (simulator.buy_price * (1 + options.fee)), shares)
        for rows, sign, price in (
            (bought, 1, simulator.buy_price),
            (sold, -1, simulator.sell_price),
        ):
            fills = Fills(sign * shares[rows], price[rows], (shares * price)[rows] * options.fee)
            trade_log.record(account[rows], date[rows], ticker[rows], fills)
        change = wealth * np.expm1(reward) * live
        np.add.at(changes, (date - span.start, account), change)
        wealth = wealth + change
        invested += wealth * (live & (simulator.entry > 0))
        total += wealth * live
    exposure = np.bincount(account, invested) / np.bincount(account, total)
    return trade_log.accounts(capital + changes.cumsum(0), exposure)
