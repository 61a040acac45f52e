"""The portfolio env, its indicators and its turbulence rule."""

import gymnasium as gym
import numpy as np
import pytest

from pipeline.errors import EnvError
from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.indicators import INDICATORS, indicators, turbulence
from pipeline.tasks.trading.market import Market
from tests.tasks.prices import for_training, random_walk, saved

PLAIN = {"capital": 1000, "order_shares": 10, "fee": 0, "slippage": 0, "random_start": False}


def play(actions, **options):
    """Cash, the value held in each ticker, the reward and the two endings, after each step."""
    env, wealth, steps = gym.make("Stocks-v0", **PLAIN | options), 1000, []
    env.reset(seed=0)
    for action in actions:
        obs, reward, terminated, truncated, _ = env.step(np.array(action, np.float32))
        wealth += 10 * reward
        value = (obs[[0, *range(2, 2 + len(action))]].astype(float) * wealth).round(2).tolist()
        steps.append((*value, round(reward, 6), terminated, truncated))
    return steps


def test_the_fee_limits_a_purchase_and_holdings_limit_a_sale():
    assert play([[1], [-1]], **for_training(A=[300] * 3), fee=0.001) == [
        (99.10, 900, -0.09, False, False),
        (998.20, 0, -0.09, False, True),
    ]


def test_an_order_is_sized_at_the_close_and_filled_at_the_next_open():
    bars = for_training(A=[50, (40, 60, 40, 60)], B=[10, 10])
    [step] = play([[0.5, 0]], **bars, order_shares=None, slippage=0.01)
    assert step[:3] == (1000 - 5 * 40.4, 5 * 60, 0)  # half of 1000 / 2 tickers, at 50


def test_no_trade_before_a_listing_or_on_a_missing_bar():
    bars = for_training(A=[10, 10, None, 12, 12], B=[None, None, 20, 20, 20])
    steps = play([[1, 1], [-1, 1], [0, 1]], **bars)
    assert [step[:3] for step in steps] == [(900, 100, 0), (900, 100, 0), (700, 120, 200)]


def test_the_last_step_bonus_is_the_running_return_and_only_in_training():
    bars = for_training(A=[10, 10, 12, 13])
    steps = play([[1], [0], [0]], **bars, bonus_discount=0.5)
    assert [step[2:] for step in steps] == [(0, False, False), (2, False, False), (3, True, False)]
    [step] = play([[1]], **bars, bonus_discount=0.5, period="validation", fee=0.1)
    assert step[2:] == (-1.3, False, True)


def test_training_starts_are_random_and_validation_starts_in_cash():
    obs, _ = gym.make_vec("Stocks-v0", 20).reset(seed=0)
    assert len(np.unique(obs[:, 0])) == 20 and len(np.unique(obs[:, 8])) > 15
    assert (obs[:, 0] >= 0).all() and not obs[:, 3].any()  # FB has not listed yet
    obs, _ = gym.make_vec("Stocks-v0", 3, period="validation").reset(seed=0)
    assert (obs == obs[0]).all() and obs[0, 0] == 1


def test_a_bad_action_is_refused():
    with pytest.raises(EnvError, match="1 numbers"):
        play([[np.nan]], **for_training(A=[1, 1]))


def test_indicators_by_hand():
    close = np.array([10.0, 12, 11])
    last = dict(zip(INDICATORS, indicators(close + 1, close - 1, close)[-1], strict=True))
    fast, slow = (np.average(close, weights=[d**2, d, 1]) for d in (11 / 13, 25 / 27))
    balance, band = (2 * 29 / 30 - 1) / (2 * 29 / 30 + 1), 2 * (2 / 3) ** 0.5 / 11
    expected = {"return": 10 * np.log(11 / 12), "macd": 10 * (fast - slow) / 11}
    expected |= {"upper_band": 10 * band, "lower_band": -10 * band, "sma_30": 0, "sma_60": 0}
    assert last == pytest.approx(expected | {"rsi_30": balance, "cci_30": 0, "dx_30": balance})
    cci = indicators(close, close, close)[1, INDICATORS.index("cci_30")]
    assert cci == pytest.approx((12 - 11) / (0.015 * 1) / 100)


def test_turbulence_is_the_mahalanobis_distance_per_ticker():
    frame = random_walk(300, "ABCD").drop(range(900, 1000))  # D lists too late to count
    market = Market(read_prices(saved(frame)))
    returns = market.close[1:, :3] / market.close[:-1, :3] - 1
    for bar in (253, 299):
        history, today = returns[bar - 253 : bar - 1], returns[bar - 1]
        gap = today - history.mean(0)
        assert turbulence(market)[bar] == pytest.approx(
            gap @ np.linalg.inv(np.cov(history.T)) @ gap / 3
        )
    assert not turbulence(market)[:253].any()


@pytest.mark.parametrize(
    ("period", "crash", "key", "other"),
    [
        ("train", 270, "turbulence_threshold", "eval_turbulence_threshold"),
        ("validation", 10, "eval_turbulence_threshold", "turbulence_threshold"),
    ],
)
def test_turbulence_sells_all_by_the_threshold_of_its_period(period, crash, key, other):
    frame = random_walk(500, "A", volatility=0.005)
    frame.loc[crash + 300 * (period == "validation") :, ["open", "high", "low", "close"]] *= 0.9
    options = {"data": saved(frame), "period": period, "episode_bars": None}
    held = [step[1] > 0 for step in play([[1]] * (crash + 2), **options, **{key: 50})]
    assert held == [True] * crash + [False, True]
    assert all(step[1] > 0 for step in play([[1]] * (crash + 2), **options, **{other: 50}))
