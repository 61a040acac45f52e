"""An account's history over the test period, and the figures that sum it up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.tasks.trading.fills import Fills
from pipeline.tasks.trading.market import Market

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Account:
    equity: np.ndarray  # at each close, beginning with the capital
    traded: float  # the value of all purchases and sales
    fees: float

    @property
    def drawdown(self) -> np.ndarray:
        return 1 - self.equity / np.maximum.accumulate(self.equity)

    def metrics(self, bars_per_year: float) -> Metrics:
        """The Sharpe ratio takes a risk-free rate of 0. An account that never moves has none."""
        returns = self.equity[1:] / self.equity[:-1] - 1
        std = returns.std(ddof=1) if len(returns) > 1 else 0
        sharpe = returns.mean() / std * bars_per_year**0.5 if std > 1e-12 else None
        return {
            "total_return": float(self.equity[-1] / self.equity[0] - 1),
            "sharpe_ratio": None if sharpe is None else float(sharpe),
            "max_drawdown": float(self.drawdown.max()),
            "turnover": float(self.traded / self.equity.mean()),
            "fees": float(self.fees),
        }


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

    def accounts(self, equity: np.ndarray) -> list[Account]:
        """`equity` is (bars, accounts)."""
        return [Account(*own) for own in zip(equity.T, self._traded, self._fees, strict=True)]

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


def summarise(metrics: list[Metrics]) -> dict[str, Metrics]:
    """Each figure's mean, standard deviation and range, over the accounts that have it."""
    table = pd.DataFrame(metrics, dtype=float).agg(["mean", "std", "min", "max"])
    return {
        str(name): {str(key): None if np.isnan(x) else float(x) for key, x in row.items()}
        for name, row in table.iterrows()
    }
