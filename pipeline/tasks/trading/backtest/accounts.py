"""An account's history over the test period, and the figures that sum it up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.tasks.trading.fills import Fills
from pipeline.tasks.trading.market import Market

Metrics = dict[str, float | None]
_SHORTEST_YEARS = 1 / 52  # to compound less would give absurd numbers


@dataclass(frozen=True)
class Account:
    equity: np.ndarray  # at each close, beginning with the capital
    traded: float  # the value of all purchases and sales
    fees: float
    exposure: float  # longs plus shorts as a share of wealth, averaged over the bars
    interest: float = 0.0

    @property
    def drawdown(self) -> np.ndarray:
        return 1 - self.equity / np.maximum.accumulate(self.equity)

    @property
    def returns(self) -> np.ndarray:
        """Of each bar. A ruined account has no more."""
        before = self.equity[:-1]
        return np.divide(np.diff(self.equity), before, out=np.zeros(len(before)), where=before > 0)

    def metrics(self, bars_per_year: float, benchmark: "Account") -> Metrics:
        """The Sharpe ratio takes a risk-free rate of 0. An account that never moves has none."""
        returns, growth = self.returns, self.equity[-1] / self.equity[0]
        spread = np.cov(returns, benchmark.returns) if len(returns) > 1 else np.zeros((2, 2))
        std, years = spread[0, 0] ** 0.5, len(returns) / bars_per_year
        figures = {
            "total_return": growth - 1,
            "annual_return": max(growth, 0) ** (1 / years) - 1
            if years >= _SHORTEST_YEARS
            else None,
            "volatility": std * bars_per_year**0.5,
            "sharpe_ratio": returns.mean() / std * bars_per_year**0.5 if std > 1e-12 else None,
            "max_drawdown": self.drawdown.max(),
            "beta": spread[0, 1] / spread[1, 1] if spread[1, 1] > 1e-24 else None,
            "exposure": self.exposure,
            "turnover": self.traded / np.maximum(self.equity, 0).mean(),
            "fees": self.fees,
            "interest": self.interest,
        }
        return {name: None if value is None else float(value) for name, value in figures.items()}


def joined(parts: list[Account]) -> Account:
    """One account from those of periods that each begin where the last ended."""
    equity = np.concatenate([parts[0].equity[:1], *(part.equity[1:] for part in parts)])
    exposure = np.average([p.exposure for p in parts], weights=[len(p.returns) for p in parts])
    traded, fees, interest = np.sum([(p.traded, p.fees, p.interest) for p in parts], axis=0)
    return Account(equity, traded, fees, float(exposure), interest)


class TradeLog:
    """The totals of several accounts, and every trade of the first."""

    def __init__(self, market: Market, accounts: int) -> None:
        self._market, self._traded, self._fees = market, *np.zeros((2, accounts))
        self._trades: list[np.ndarray] = [np.zeros((5, 0))]

    def record(
        self, account: np.ndarray, date: np.ndarray, ticker: np.ndarray, fills: Fills
    ) -> None:
        """Each array has an entry for each trade."""
        np.add.at(self._traded, account, np.abs(fills.shares) * fills.price)
        np.add.at(self._fees, account, fills.fee)
        if (first := account == 0).any():
            self._trades.append(np.stack([date, ticker, *fills])[:, first])

    def accounts(self, equity: np.ndarray, *more: np.ndarray) -> list[Account]:
        """`equity` is (bars, accounts). `more` has the exposures, and perhaps the interest."""
        return [
            Account(*own) for own in zip(equity.T, self._traded, self._fees, *more, strict=True)
        ]

    def trades(self) -> pd.DataFrame:
        date, ticker, shares, price, fee = np.concatenate(self._trades, axis=1)
        whole = (shares % 1 == 0).all()
        frame = {
            "date": self._market.dates[date.astype(int)],
            "ticker": np.array(self._market.tickers)[ticker.astype(int)],
            "side": np.where(shares > 0, "buy", "sell"),
            "shares": np.abs(shares).astype(np.int64 if whole else float),
            "price": price,
            "fee": fee,
        }
        return pd.DataFrame(frame).sort_values("date", kind="stable", ignore_index=True)


def positions(market: Market, trades: pd.DataFrame, account: Account) -> pd.DataFrame:
    """What the account holds at each close of the test period. The rest of its wealth is cash."""
    span = market.periods["test"]
    dates, held = market.dates[span.start :], np.zeros((len(span), len(market.tickers)))
    shares = np.where(trades["side"] == "buy", 1, -1) * trades["shares"].to_numpy()
    places = pd.Index(market.tickers).get_indexer(trades["ticker"])
    np.add.at(held, (dates.searchsorted(trades["date"].to_numpy()), places), shares)
    held, close = held.cumsum(0), market.last_close[span.start :]
    bar, ticker = np.nonzero(np.abs(held) * close > 1e-12 * account.equity[0])
    value = held[bar, ticker] * close[bar, ticker]
    frame = {
        "date": dates[bar],
        "ticker": np.array(market.tickers)[ticker],
        "shares": held[bar, ticker].astype(shares.dtype),
        "price": close[bar, ticker],
        "value": value,
        "weight": value / np.where(account.equity > 0, account.equity, np.nan)[bar],
    }
    return pd.DataFrame(frame)


def profits(market: Market, trades: pd.DataFrame) -> pd.Series:
    """Each ticker's, after costs but for interest. What is still held counts at its last close."""
    last = pd.Series(market.last_close[-1], market.tickers)[trades["ticker"]].to_numpy()
    shares = np.where(trades["side"] == "buy", 1, -1) * trades["shares"]
    gains = (shares * (last - trades["price"]) - trades["fee"]).groupby(trades["ticker"]).sum()
    return gains.reindex(market.tickers, fill_value=0.0)


def summarise(metrics: list[Metrics]) -> dict[str, Metrics]:
    """Each figure's mean, standard deviation and range, over the accounts that have it."""
    table = pd.DataFrame(metrics, dtype=float).agg(["mean", "std", "min", "max"])
    return {
        str(name): {str(key): None if np.isnan(x) else float(x) for key, x in row.items()}
        for name, row in table.iterrows()
    }
