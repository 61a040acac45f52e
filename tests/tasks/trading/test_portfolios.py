"""Fractions, target weights, a minimum trade, shorts and leverage."""

import functools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.backtest.accounts import positions
from pipeline.tasks.trading.backtest.playing import Window, play
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.stocks import Stocks
from tests.tasks.prices import for_training, random_walk, saved

FREE = {"capital": 1000, "fee": 0, "slippage": 0, "random_start": False, "borrow_rate": 0}
MODES = st.fixed_dictionaries(
    {
        "actions": st.sampled_from(["orders", "weights"]),
        "fractional": st.booleans(),
        "shorting": st.booleans(),
        "max_leverage": st.sampled_from([0.5, 1.0, 2.5]),
        "min_trade_value": st.sampled_from([0.0, 400.0]),
    }
)
examples = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)


def accounts(actions, /, **options):
    """Cash and the shares held, after each step."""
    env, steps = gym.make("Stocks-v0", **FREE | options).unwrapped, []
    env.reset(seed=0)
    for action in actions:
        env.step(np.array(action, np.float32))
        steps.append([round(x, 6) for x in (*env._simulator.cash, *env._simulator.held[0])])
    return steps


def test_a_share_dearer_than_the_capital_gets_a_warning_or_is_bought_in_part(capsys):
    coin = for_training(BTC=[40_000, 40_000])
    assert accounts([[1]], **coin) == [[1000, 0]]
    assert "One share of BTC often costs more than the 1,000" in capsys.readouterr().err
    assert accounts([[1]], **coin, fractional=True, fee=0.25) == [[0, 0.02]]
    assert "Warning" not in capsys.readouterr().err


def test_weights_are_targets_and_shrink_to_the_whole():
    bars = for_training(A=[10] * 4, B=[30] * 4, C=[None, None, None, 5])
    steps = accounts([[0.5, 0.25, 0], [0.5, 0.25, 0], [1, 1, 1]], **bars, actions="weights")
    assert steps == [[260, 50, 8, 0], [260, 50, 8, 0], [20, 50, 16, 0]]


def test_a_small_order_is_dropped_unless_it_closes_a_position():
    bars = for_training(A=[10, 10, 10, 1, 1])
    options = {"actions": "weights", "min_trade_value": 100}
    steps = accounts([[0.25], [0.3125], [0.25], [0]], **bars, **options)
    assert [held for _, held in steps] == [25, 25, 25, 0]


@pytest.mark.parametrize("mode", [{"actions": "weights"}, {"order_shares": 90}])
def test_a_position_is_capped_and_trimmed_when_it_grows(mode):
    bars = for_training(A=[10, 10, 15, 15], B=[10] * 4)
    steps = accounts([[1, 0]] * 3, **bars, **mode, max_weight=0.4)
    assert steps == [[600, 40, 0], [600, 40, 0], [720, 32, 0]]  # 40% of 1,200 is 32 shares
    short = accounts([[-1, 0]], **bars, **mode, max_weight=0.4, shorting=True)
    assert short == [[1400, -40, 0]]


def test_a_short_pays_for_borrowing_and_gains_from_a_fall():
    options = {"shorting": True, "borrow_rate": 0.365, "order_shares": 50}
    steps = accounts([[-1], [0], [1]], **for_training(A=[10, 10, 8, 8]), **options)
    assert steps == [[1500, -50], [1499.5, -50], [1099.1, 0]]  # 0.1% a day, of 500 and then of 400


def test_leverage_is_limited_at_the_fill_and_restored_after_a_loss():
    options = {"max_leverage": 2, "order_shares": 500}
    steps = accounts([[1], [0], [0]], **for_training(A=[10, 10, 8, 8]), **options)
    assert steps == [[-1000, 200], [-1000, 200], [-600, 150]]  # wealth 600 carries 1,200


def test_ruin_ends_the_episode():
    bars = for_training(A=[10, 10, 25, 25, 25])
    env = gym.make("Stocks-v0", **FREE, **bars, shorting=True)
    env.reset(seed=0)
    env.step(np.float32([-1]))
    obs, *outcome, _ = env.step(np.float32([0]))
    assert outcome == [-150, True, False] and obs in env.observation_space


def test_an_order_size_is_refused_with_weights():
    with pytest.raises(PacelineError, match="do not apply with actions=weights"):
        gym.make("Stocks-v0", actions="weights", order_shares=100)


def gapped_market(frame):
    frame = frame.drop([33, 34, *range(50, 75), 140])
    return Market(read_prices(saved(frame), jumps="keep"), "2020-01-08", "2020-01-15")


@functools.cache
def usual_market():
    return gapped_market(random_walk(50))


def reacting_policy(obs, _):
    """Every input moves every action, so that any look ahead would show."""
    return np.sin(3 * obs @ np.random.default_rng(0).normal(size=(obs.shape[1], 3)))


@examples
@given(MODES, st.integers(11, 45), st.integers(0, 99))
def test_later_prices_change_no_earlier_order(mode, cut, seed):
    frame, other = random_walk(50), random_walk(50, seed=seed + 1, volatility=0.1)
    later = frame["date"] > frame["date"][cut]
    options, orders = StocksOptions(period="test", capital=5000, **mode), []
    for market in (usual_market(), gapped_market(frame.mask(later, other))):
        simulator = Stocks(market, options, 1)
        simulator.reset(0, np.random.default_rng(0))
        orders.append([])
        while simulator.bar[0] < 49:
            orders[-1].append(simulator.orders(reacting_policy(simulator.observe(), None)))
            simulator.trade(orders[-1][-1])
    np.testing.assert_array_equal(*(own[: cut - 10 + 1] for own in orders))
    assert not np.array_equal(*orders)


@functools.cache
def market_with_overnight_moves(seed):
    frame = random_walk(50, seed=seed)
    frame["open"] *= np.random.default_rng(seed).uniform(0.98, 1.02, len(frame))
    return gapped_market(frame)


@examples
@given(MODES, st.integers(0, 9))
def test_the_equity_matches_a_ledger_kept_from_the_trades(mode, seed):
    market = market_with_overnight_moves(seed)
    options = StocksOptions(period="test", capital=5000, **mode)
    windows = [Window(market.tested_on(x), reacting_policy) for x in (range(10, 30), range(29, 50))]
    [account], trades = play(windows, options)
    closes = pd.DataFrame(market.close).ffill().fillna(0).to_numpy()
    dates = pd.DatetimeIndex(market.dates)
    all_trades = list(trades.itertuples())
    cash = 5000.0
    held = np.zeros(len(market.tickers))
    equity = [cash]
    for bar in range(11, len(dates)):
        today = dates[bar]
        opens = market.open[bar]
        owed = max(-cash, 0) + np.maximum(-held, 0) @ closes[bar - 1]
        cash -= owed * 0.03 * (today - dates[bar - 1]).days / 365
        before = np.abs(held)
        for trade in [trade for trade in all_trades if trade.date == today]:
            sign = 1 if trade.side == "buy" else -1
            ticker = list(market.tickers).index(trade.ticker)
            value = trade.shares * opens[ticker] * (1 + sign * 0.0005)
            cash -= sign * value + 0.001 * value
            held[ticker] += sign * trade.shares
        equity.append(cash + held @ closes[bar])
        marks = np.where(np.isnan(opens), closes[bar - 1], opens)
        if (np.abs(held) > before + 1e-9).any():
            assert np.abs(held) @ marks <= mode["max_leverage"] * (cash + held @ marks) + 1e-6
        assert mode["shorting"] or (held > -1e-9).all()
        assert mode["fractional"] or not (held % 1).any()
    np.testing.assert_allclose(account.equity, equity, rtol=1e-9)
    last = positions(market, trades, account).query("date == @today").set_index("ticker")
    np.testing.assert_allclose(
        last["shares"].reindex(market.tickers, fill_value=0), held, atol=1e-9
    )
