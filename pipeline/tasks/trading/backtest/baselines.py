"""What an agent is compared with. Each pays the agent's costs, and none borrows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import nnls

from pipeline.tasks.trading.backtest.accounts import Account, TradeLog
from pipeline.tasks.trading.backtest.playing import Policy, TaskOptions, play_stocks
from pipeline.tasks.trading.limit_orders import BUY, SELL, WAIT
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from pipeline.tasks.trading.stocks import Stocks

REBALANCE_BARS = 21  # a month of daily bars
_YEAR_BARS = 252


def random_policy(market: Market, options: TaskOptions) -> Policy:
    """Uniform over the valid actions, and the same in every backtest."""
    generator = np.random.default_rng(0)

    def act(obs: Any, starting: np.ndarray) -> Any:
        count = len(starting)
        if isinstance(options, StocksOptions):
            return generator.uniform(options.lowest_action, 1, (count, len(market.tickers)))
        trade = np.where(obs["action_mask"]["order"][:, BUY], BUY, SELL)
        order = np.where(generator.random(count) < 0.5, trade, WAIT)
        return {"order": order, "offset": generator.uniform(-1, 1, (count, 1))}

    return act


def buy_and_hold(market: Market, options: TaskOptions) -> Account:
    """An equal sum for each ticker, spent at the first open that the agent could also have had.

    Against limit orders, it also pays the fee for selling at the end.
    """
    span = market.periods["test"]
    window = slice(span.start + 1, span.stop)
    tradable = market.has_bar[window] & (market.last_close[span.start : span.stop - 1] > 0)
    tickers = np.flatnonzero(tradable.any(0))
    first = tradable[:, tickers].argmax(0)
    price = market.open[window][first, tickers] * (1 + getattr(options, "slippage", 0))
    shares = options.capital / max(len(tickers), 1) / (price * (1 + options.fee))
    if not getattr(options, "fractional", True):
        shares = np.floor(shares)
    owned = np.arange(len(tradable))[:, None] >= first
    value = shares * market.last_close[window][:, tickers] * owned
    gains = (value - shares * price * (1 + options.fee) * owned).sum(1)
    equity, traded = options.capital + np.append(0, gains), shares @ price
    exposure = np.mean(value.sum(1) / equity[1:])
    if isinstance(options, LimitOrdersOptions):
        equity[-1] -= options.fee * value[-1].sum()
        traded += value[-1].sum()
    return Account(equity, traded, options.fee * traded, exposure)


def equal_weight(market: Market, options: TaskOptions) -> Account:
    return _rebalanced(market, options, None)


def minimum_variance(market: Market, options: TaskOptions) -> Account:
    return _rebalanced(market, options, _least_variance)


def momentum(market: Market, options: TaskOptions) -> Account:
    return _rebalanced(market, options, _best_third)


def _least_variance(closes: np.ndarray) -> np.ndarray:
    """Long only. Least squares of |Rw|² + (Σw - 1)² gives these weights, up to their scale."""
    returns = closes[1:] / closes[:-1] - 1
    returns -= returns.mean(0)
    system = np.vstack([returns / (np.linalg.norm(returns) or 1), np.ones(closes.shape[1])])
    return nnls(system, np.append(np.zeros(len(returns)), 1))[0]


def _best_third(closes: np.ndarray) -> np.ndarray:
    """By the return of the past year without its last month, which tends to reverse."""
    end = -1 - REBALANCE_BARS if len(closes) > 2 * REBALANCE_BARS else -1
    gains = closes[end] / closes[0]
    return gains >= np.sort(gains)[2 * len(gains) // 3]


def _rebalanced(
    market: Market, options: TaskOptions, weigh: Callable[[np.ndarray], np.ndarray] | None
) -> Account:
    """Every `REBALANCE_BARS`, by the past year's closes. Without those, weights are equal."""
    rules = StocksOptions(
        period="test",
        capital=options.capital,
        fee=options.fee,
        slippage=getattr(options, "slippage", 0),
        fractional=getattr(options, "fractional", True),
        actions="weights",
    )
    simulator = Stocks(market, rules, 1)
    simulator.reset(0, np.random.default_rng(0))

    def orders(step: int) -> np.ndarray:
        if step % REBALANCE_BARS:
            return np.zeros_like(simulator.held)
        bar = simulator.bar[0]
        weights = market.has_bar[bar].astype(float)
        closes = market.last_close[max(bar - _YEAR_BARS, 0) : bar + 1]
        known = market.has_bar[bar] & (closes[0] > 0) & (np.ptp(closes, axis=0) > 0)
        if weigh is not None and len(closes) > 2 and known.any():
            weights[:] = 0
            weights[known] = weigh(closes[:, known])
        return simulator.orders(weights[None] / weights.sum())

    return play_stocks(simulator, orders, TradeLog(market, 1))[0]


BASELINES = {
    "buy_and_hold": buy_and_hold,
    "equal_weight": equal_weight,
    "minimum_variance": minimum_variance,
    "momentum": momentum,
}
