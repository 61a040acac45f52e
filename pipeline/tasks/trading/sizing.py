"""From actions to orders in shares, by what is known at a close."""

import numpy as np

from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions

_SHOWN_TICKERS = 5


def size_orders(
    actions: np.ndarray,
    held: np.ndarray,
    wealth: np.ndarray,
    close: np.ndarray,
    options: StocksOptions,
) -> np.ndarray:
    """All are (accounts, tickers) but `wealth`. A close of 0 is a ticker that has not listed."""
    actions, wealth = actions.clip(-1, 1), np.maximum(wealth, 0)[:, None]
    if options.actions == "weights":
        weights = (actions if options.shorting else np.maximum(actions, 0)) * (close > 0)
        weights *= options.max_leverage / np.maximum(np.abs(weights).sum(1, keepdims=True), 1)
        orders = _tradable(_shares(weights * wealth, close), options) - held
    else:
        if options.order_shares is None:
            most = _shares(wealth * (options.order_size / close.shape[1]), close)
        else:
            most = options.order_shares * (close > 0)
        orders = actions * most if options.fractional else np.rint(actions * most)
        if not options.shorting:
            orders = np.maximum(orders, -held)
    if options.min_trade_value:
        small = np.abs(orders) * close < options.min_trade_value
        orders = np.where(small & (orders != -held), 0, orders)
    if options.max_weight is not None:
        most = _tradable(_shares(options.max_weight * wealth, close), options)
        orders = orders.clip(-most - held, most - held)
    return _within_leverage(orders, held, wealth, close, options) if options.on_margin else orders


def expensive_shares(market: Market, options: StocksOptions, span: range) -> str | None:
    """A warning, if whole shares are too large for the capital on over a tenth of these bars."""
    if options.fractional:
        return None
    # An order of half a share or more is rounded up.
    part = options.capital / len(market.tickers) * min(1, 2 * options.order_size)
    expensive = (market.last_close[span.start : span.stop] > part).mean(0) > 0.1
    if not expensive.any():
        return None
    names = [ticker for ticker, flag in zip(market.tickers, expensive, strict=True) if flag]
    more = f" and {len(names) - _SHOWN_TICKERS} more" if names[_SHOWN_TICKERS:] else ""
    return (
        f"One share of {', '.join(names[:_SHOWN_TICKERS])}{more} often costs more than the "
        f"{part:,.0f} that the capital leaves for each ticker, so little or nothing can be bought. "
        "Train with env.kwargs.fractional=true, or with more env.kwargs.capital."
    )


def _within_leverage(
    orders: np.ndarray,
    held: np.ndarray,
    wealth: np.ndarray,
    close: np.ndarray,
    options: StocksOptions,
) -> np.ndarray:
    """A margin call: if what the orders keep is over the limit, every position is cut alike."""
    kept = (held + orders).clip(np.minimum(held, 0), np.maximum(held, 0))
    gross, limit = np.vecdot(np.abs(kept), close)[:, None], options.max_leverage * wealth
    over = gross > limit * (1 + 1e-9)
    share = np.divide(limit, gross, out=np.ones_like(gross), where=over)
    return np.where(over, _tradable(kept * share, options) - held, orders)


def _shares(value: np.ndarray, close: np.ndarray) -> np.ndarray:
    return np.divide(value, close, out=np.zeros_like(close), where=close > 0)


def _tradable(shares: np.ndarray, options: StocksOptions) -> np.ndarray:
    return shares if options.fractional else np.trunc(shares)
