"""The figures of a backtest, its baselines, and the interval behind its verdict."""

import numpy as np
import pytest

from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.backtest import baselines
from pipeline.tasks.trading.backtest.accounts import Account
from pipeline.tasks.trading.backtest.evidence import sharpe_difference, verdict
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from tests.tasks.prices import from_bars, saved


def market_of(**bars):
    return Market(read_prices(saved(from_bars(**bars))), "2019-01-01", "2020-01-01")


def account_with(returns):
    return Account(np.append(1, np.cumprod(1 + returns)), 1, 0, 1)


def test_buy_and_hold_by_hand():
    market = market_of(A=[9, (10, 12, 10, 12), None, 15], B=[None, 30, 30, 33])
    account = baselines.buy_and_hold(market, StocksOptions(capital=1000, fee=0.01, slippage=0))
    # 49 of A for 494.90 on the second day, and 16 of B for 484.80 on the third.
    assert account.equity == pytest.approx([1000, 1093.1, 1088.3, 1283.3])
    account = baselines.buy_and_hold(market, LimitOrdersOptions(capital=1000, fee=0.01))
    assert account.equity[-1] == pytest.approx(500 * (1.5 + 1.1) * 0.99 / 1.01)


def test_equal_weight_by_hand(monkeypatch):
    monkeypatch.setattr(baselines, "REBALANCE_BARS", 2)
    market = market_of(A=[10, 10, 20, 20, 10], B=[10] * 5)
    account = baselines.equal_weight(market, StocksOptions(capital=800, fee=0, slippage=0))
    assert account.equity == pytest.approx(
        [800, 800, 1200, 1200, 900]
    )  # 40 of each, then 30 and 60


def test_measures_by_hand():
    account = Account(np.array([100, 120, 90, 90]), traded=250, fees=2, exposure=0.5, interest=3)
    std = np.std([0.2, -0.25, 0], ddof=1)
    assert account.metrics(4, account_with(np.array([0.1, -0.125, 0]))) == pytest.approx(
        {
            "total_return": -0.1,
            "annual_return": 0.9 ** (4 / 3) - 1,
            "volatility": 2 * std,
            "sharpe_ratio": 2 * (-0.05 / 3) / std,
            "max_drawdown": 0.25,
            "beta": 2,
            "exposure": 0.5,
            "turnover": 2.5,
            "fees": 2,
            "interest": 3,
        }
    )
    still = account_with(np.zeros(3))
    assert still.metrics(252, still)["sharpe_ratio"] is still.metrics(252, still)["beta"] is None


def test_the_interval_has_the_width_that_theory_gives():
    generator, bars = np.random.default_rng(0), 2000
    common, first, second = generator.normal(0, 0.01, (3, bars))
    agent, baseline = account_with(common + first), account_with(common + second)
    gap = sharpe_difference([agent], baseline, 252)
    ratios = [own.metrics(252, baseline)["sharpe_ratio"] for own in (agent, baseline)]
    assert gap["difference"] == pytest.approx(ratios[0] - ratios[1])
    error = (2 * (1 - 0.5) * 252 / bars) ** 0.5  # Jobson and Korkie's, at a correlation of 0.5
    assert np.diff(gap["interval"]) == pytest.approx(2 * 1.96 * error, rel=0.15)
    assert sharpe_difference([account_with(first[:20])], account_with(second[:20]), 252) is None


@pytest.mark.parametrize(
    ("intervals", "words"),
    [
        ([(0.1, 1), (0.2, 1)], "beats buy-and-hold and the equal"),
        ([(-1, 1), (-1, 1)], "cannot be told apart from buy-and-hold or the equal"),
        ([(-1, 1), (-2, -1)], "apart from buy-and-hold, but does worse than the equal"),
    ],
)
def test_the_verdict(intervals, words):
    gaps = {
        k: {"interval": x} for k, x in zip(["buy_and_hold", "equal_weight"], intervals, strict=True)
    }
    assert words in verdict(gaps, traded=True) and "no trade" in verdict(gaps, traded=False)
