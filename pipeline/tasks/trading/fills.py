"""The arithmetic of fills, for many accounts at once."""

from typing import NamedTuple

import numpy as np


class Fills(NamedTuple):
    """What each account traded on one bar."""

    shares: np.ndarray  # above 0 for a purchase, and below 0 for a sale
    price: np.ndarray
    fee: np.ndarray


def fill_market_orders(
    cash: np.ndarray,
    held: np.ndarray,
    orders: np.ndarray,
    quotes: np.ndarray,
    fee: float,
    slippage: float,
    fractional: bool = False,
) -> tuple[np.ndarray, Fills]:
    """The new cash (accounts,) and the fills (accounts, tickers), of accounts that never borrow.

    Sales come first. If cash is short, every purchase shrinks in the same proportion, so no
    ticker comes before another. A quote of 0 means that there is no bar to trade on.
    """
    orders = np.where(quotes > 0, orders, 0.0)
    sold, wanted = np.minimum(np.maximum(-orders, 0), held), np.maximum(orders, 0)
    cash = cash + np.vecdot(sold, quotes) * ((1 - slippage) * (1 - fee))
    markup = (1 + slippage) * (1 + fee)
    bill = np.vecdot(wanted, quotes) * markup
    affordable = np.divide(cash, bill, out=np.ones_like(cash), where=bill > cash)
    bought = wanted * affordable[:, None]
    # Rounding must neither lose a share that the cash just covers, nor leave cash at -1e-13.
    if not fractional:
        bought = np.floor(wanted * (affordable * (1 + 1e-13))[:, None]).clip(max=wanted)
    cash = np.maximum(cash - np.vecdot(bought, quotes) * markup, 0)
    return cash, _priced(bought - sold, quotes, fee, slippage)


def fill_margin_orders(
    cash: np.ndarray,
    held: np.ndarray,
    orders: np.ndarray,
    quotes: np.ndarray,
    closes: np.ndarray,
    fee: float,
    slippage: float,
    max_leverage: float,
    fractional: bool,
) -> tuple[np.ndarray, Fills]:
    """Fill orders in accounts that may be short of shares or cash. `closes` value unquoted shares.

    What reduces a position fills in full. What adds to one shrinks, in the same proportion for
    all, until longs plus shorts are worth at most `max_leverage` times the wealth after costs.
    """
    orders, marks = np.where(quotes > 0, orders, 0.0), np.where(quotes > 0, quotes, closes)
    reduced = orders.clip(np.minimum(-held, 0), np.maximum(-held, 0))
    kept, added = held + reduced, orders - reduced
    first, rest = (_costs(_priced(own, quotes, fee, slippage), quotes) for own in (reduced, added))
    room = max_leverage * (cash + np.vecdot(held, marks) - first) - np.vecdot(np.abs(kept), marks)
    need = np.vecdot(np.abs(added), quotes) + max_leverage * rest
    added *= np.divide(room, need, out=np.ones_like(room), where=need > 0).clip(0, 1)[:, None]
    fills = _priced(reduced + (added if fractional else np.trunc(added)), quotes, fee, slippage)
    return cash - np.vecdot(fills.shares, fills.price) - fills.fee.sum(1), fills


def _priced(shares: np.ndarray, quotes: np.ndarray, fee: float, slippage: float) -> Fills:
    price = quotes * (1 + slippage * np.sign(shares))
    return Fills(shares, price, np.abs(shares) * price * fee)


def _costs(fills: Fills, quotes: np.ndarray) -> np.ndarray:
    return np.vecdot(fills.shares, fills.price - quotes) + fills.fee.sum(1)


def fill_limit_orders(
    buying: np.ndarray, limit: np.ndarray, open_: np.ndarray, high: np.ndarray, low: np.ndarray
) -> np.ndarray:
    """The price of each fill, or NaN. A marketable limit gets the open; others must be crossed."""
    marketable = np.where(buying, limit >= open_, limit <= open_)
    crossed = np.where(buying, limit > low, limit < high)
    return np.where(marketable, open_, np.where(crossed, limit, np.nan))
