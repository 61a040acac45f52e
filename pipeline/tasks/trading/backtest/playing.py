"""The test period from end to end, under the same rules as in training."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pipeline.tasks.trading.backtest.accounts import Account, TradeLog
from pipeline.tasks.trading.fills import Fills
from pipeline.tasks.trading.limit_orders import BUY, SELL, WAIT, LimitOrders
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from pipeline.tasks.trading.stocks import Stocks

# From a batch of observations, and which of them begin an episode, to a batch of actions.
Policy = Callable[[Any, np.ndarray], Any]
TaskOptions = StocksOptions | LimitOrdersOptions


def play(
    market: Market, options: TaskOptions, policy: Policy, accounts: int = 1
) -> tuple[list[Account], pd.DataFrame]:
    """Several accounts side by side, and the trades of the first."""
    trade_log = TradeLog(market, accounts)
    if isinstance(options, StocksOptions):
        equity = _play_stocks(market, options, policy, trade_log, accounts)
    else:
        equity = _play_limit_orders(market, options, policy, trade_log, accounts)
    return trade_log.accounts(equity), trade_log.trades()


def random_policy(market: Market, options: TaskOptions) -> Policy:
    """Uniform over the valid actions, and the same in every backtest."""
    generator = np.random.default_rng(0)

    def act(obs: Any, starting: np.ndarray) -> Any:
        count = len(starting)
        if isinstance(options, StocksOptions):
            return generator.uniform(-1, 1, (count, len(market.tickers)))
        trade = np.where(obs["action_mask"]["order"][:, BUY], BUY, SELL)
        order = np.where(generator.random(count) < 0.5, trade, WAIT)
        return {"order": order, "offset": generator.uniform(-1, 1, (count, 1))}

    return act


def buy_and_hold(market: Market, options: TaskOptions) -> Account:
    """An equal sum for each ticker, spent at the first open that the agent could also have had.

    It pays the agent's costs. Against limit orders, that includes the fee for selling at the end.
    """
    span = market.periods["test"]
    window = slice(span.start + 1, span.stop)
    tradable = market.has_bar[window] & (market.last_close[span.start : span.stop - 1] > 0)
    tickers = np.flatnonzero(tradable.any(0))
    first = tradable[:, tickers].argmax(0)
    price = market.open[window][first, tickers] * (1 + getattr(options, "slippage", 0))
    shares = options.capital / max(len(tickers), 1) / (price * (1 + options.fee))
    if isinstance(options, StocksOptions):
        shares = np.floor(shares)
    owned = np.arange(len(tradable))[:, None] >= first
    value = shares * market.last_close[window][:, tickers]
    gains = ((value - shares * price * (1 + options.fee)) * owned).sum(1)
    equity, traded = options.capital + np.append(0, gains), shares @ price
    if isinstance(options, LimitOrdersOptions):
        equity[-1] -= options.fee * value[-1].sum()
        traded += value[-1].sum()
    return Account(equity, traded, options.fee * traded)


def _play_stocks(
    market: Market, options: StocksOptions, policy: Policy, trade_log: TradeLog, accounts: int
) -> np.ndarray:
    simulator, span = Stocks(market, options, accounts), market.periods["test"]
    for row in range(accounts):
        simulator.reset(row, np.random.default_rng(0))
    equity = np.full((len(span), accounts), float(options.capital))
    for step in range(1, len(span)):
        simulator.step(policy(simulator.observe(), np.full(accounts, step == 1)))
        equity[step] = simulator.wealth
        account, ticker = np.nonzero(simulator.fills.shares)
        fills = Fills(*(values[account, ticker] for values in simulator.fills))
        trade_log.record(account, simulator.bar[account], ticker, fills)
    return equity


def _play_limit_orders(
    market: Market, options: LimitOrdersOptions, policy: Policy, trade_log: TradeLog, accounts: int
) -> np.ndarray:
    """Each ticker has an equal part of the capital, which goes through episode after episode."""
    span = market.periods["test"]
    traded = np.flatnonzero(market.has_bar[span.start :].sum(0) > 1)
    account, ticker = np.repeat(np.arange(accounts), len(traded)), np.tile(traded, accounts)
    simulator = LimitOrders(market, options, len(ticker))
    first, last = simulator.period_first[ticker], simulator.period_last[ticker]
    wealth, shares = np.full(len(ticker), options.capital / len(traded)), np.zeros(len(ticker))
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
    return options.capital + changes.cumsum(0)
