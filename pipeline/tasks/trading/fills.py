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
) -> tuple[np.ndarray, Fills]:
    """The new cash (accounts,) and the fills (accounts, tickers), from orders in whole shares.

    Sales come first. If cash is short, every purchase shrinks in the same proportion, so no
    ticker comes before another. A quote of 0 means that there is no bar to trade on.
    """
    orders = np.where(quotes > 0, orders, 0.0)
    sold, wanted = np.minimum(np.maximum(-orders, 0), held), np.maximum(orders, 0)
    cash = cash + np.vecdot(sold, quotes) * ((1 - slippage) * (1 - fee))
    markup = (1 + slippage) * (1 + fee)
    bill = np.vecdot(wanted, quotes) * markup
    affordable = np.divide(cash, bill, out=np.ones_like(cash), where=bill > cash)
    # Rounding must neither lose a share that the cash just covers, nor leave cash at -1e-13.
    bought = np.floor(wanted * (affordable * (1 + 1e-13))[:, None]).clip(max=wanted)
    cash = np.maximum(cash - np.vecdot(bought, quotes) * markup, 0)
    shares = bought - sold
    price = quotes * (1 + slippage * np.sign(shares))
    return cash, Fills(shares, price, np.abs(shares) * price * fee)


def fill_limit_orders(
    buying: np.ndarray, limit: np.ndarray, open_: np.ndarray, high: np.ndarray, low: np.ndarray
) -> np.ndarray:
    """The price of each fill, or NaN. A marketable limit gets the open; others must be crossed."""
    marketable = np.where(buying, limit >= open_, limit <= open_)
    crossed = np.where(buying, limit > low, limit < high)
    return np.where(marketable, open_, np.where(crossed, limit, np.nan))
