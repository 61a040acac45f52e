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
    return Market(read_prices(saved(from_bars(**bars)), jumps="keep"), "2019-01-01", "2020-01-01")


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
    leads = {key: sum(gap["interval"]) for key, gap in gaps.items()}
    assert words in verdict(gaps, True, 3, leads) and "no trade" in verdict(gaps, False, 3, leads)


@pytest.mark.parametrize(
    ("seeds", "validation", "reason"),
    [
        (1, {"buy_and_hold": 1, "equal_weight": 1}, "it takes 3 seeds, and this has 1"),
        (5, {"buy_and_hold": -1, "equal_weight": 1}, "the validation period showed otherwise"),
        (5, None, "no separate validation period"),
    ],
)
def test_a_lead_is_no_proof_without_seeds_and_validation(seeds, validation, reason):
    gaps = {key: {"interval": (0.1, 1)} for key in ("buy_and_hold", "equal_weight")}
    text = verdict(gaps, True, seeds, validation)
    assert reason in text and "beats" not in text and "confidence" not in text


def test_seeds_that_disagree_widen_the_interval():
    noise = np.random.default_rng(0).normal(0, 0.01, 2000)
    agents = [account_with(noise + lead) for lead in (1e-4, 2e-4, 1e-3)]
    assert sharpe_difference(agents[:1], account_with(noise), 252)["interval"][0] > 0
    assert sharpe_difference(agents, account_with(noise), 252)["interval"][0] < 0


@pytest.mark.parametrize(
    ("name", "gain"), [("minimum_variance", 0.8 * 0.1 + 0.2 * 0.3), ("momentum", 0.3)]
)
def test_baselines_that_weigh_by_the_past(name, gain):
    # Uncorrelated, with variances of 1 to 4. Only B has risen.
    past = 100 * np.cumprod([[1, 1], [1.01, 1.03], [0.99, 1.03], [1.01, 0.99], [0.99, 0.99]], 0)
    closes = np.vstack([past, past[-1], past[-1] * [1.1, 1.3]])
    bars = read_prices(saved(from_bars(A=closes[:, 0], B=closes[:, 1])))
    market = Market(bars, "2020-01-02", "2020-01-05")
    options = StocksOptions(capital=1000, fee=0, slippage=0, fractional=True)
    assert baselines.BASELINES[name](market, options).equity[-1] == pytest.approx(1000 * (1 + gain))
