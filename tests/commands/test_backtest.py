"""Training on prices and backtesting, from end to end."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.commands.backtest.command import backtest
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.errors import PacelineError
from pipeline.tasks.trading import read_prices
from pipeline.tasks.trading.backtest.accounts import Account
from pipeline.tasks.trading.backtest.playing import buy_and_hold
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions, StocksOptions
from tests.support.rig import command, interrupted, resume, same_weights, toy, train
from tests.tasks.prices import from_bars, random_walk, saved

PRICES = ["open", "high", "low", "close"]
SMALL = (
    "collector.env_num=32",
    "collector.n_sample=512",
    "learner.batch_size=256",
    "learner.learning_rate=3e-3",
    "model.encoder_hidden_size_list=[16]",
    "policy.discount_factor=0.8",
    "evaluator.every_env_steps=1e6",
)
FEATURE = "env.kwargs.features=[tomorrow]"
LIMITS = ("env=limit_orders", "env.kwargs.window_bars=2", "model.window_hidden_size=8")


def report_of(run, out="out", **options):
    config = BacktestOptions(str(run), out, "best", None, None, None, None, None, None)
    return backtest(replace(config, **options))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two seeds, and their prices."""
    folder = tmp_path_factory.mktemp("sweep")
    frame = random_walk(150, ["=A1", "0700"])
    data = saved(frame, folder / "prices.csv")
    for seed in range(2):
        overrides = (f"env.data='{data}'", FEATURE, f"seed={seed}", "max_env_step=1024")
        train(folder / str(seed), "env=stocks", *SMALL, *overrides)
    return folder, frame


@pytest.mark.parametrize("env", [("env=stocks",), LIMITS], ids=["stocks", "limit_orders"])
def test_the_agent_beats_buy_and_hold_when_tomorrow_is_a_feature(env, tmp_path):
    data = saved(random_walk(1000, "AB"))
    train(tmp_path / "run", *env, *SMALL, f"env.data='{data}'", FEATURE, "max_env_step=15000")
    report = report_of("run")
    assert report["agent"]["total_return"] > report["buy_and_hold"]["total_return"] + 0.5
    assert report["agent"]["sharpe_ratio"] > 5


@pytest.mark.parametrize("env", [("env=stocks",), LIMITS], ids=["stocks", "limit_orders"])
def test_a_random_walk_gives_no_profit_beyond_chance(env, tmp_path):
    data = saved(random_walk(1000, "AB"))
    train(tmp_path / "run", *env, *SMALL, f"env.data='{data}'", "max_env_step=15000")
    report = report_of("run")
    years = report["period"]["bars"] / report["period"]["bars_per_year"]
    assert (report["agent"]["sharpe_ratio"] or 0) * years**0.5 < 2  # a t statistic


def test_the_command_writes_what_the_agent_does_in_the_env(sweep, tmp_path):
    folder, _ = sweep
    result = command(f"run='{folder / '0'}'", "out=out", module="entry.backtest", cwd=tmp_path)
    assert result.returncode == 0 and "buy and hold" in result.stdout
    equity = pd.read_csv("out/equity.csv")
    assert list(equity) == ["date", "agent", "buy_and_hold"] and equity["date"][0] == "2020-06-17"
    env = gym.make("Stocks-v0", data=folder / "prices.csv", features=["tomorrow"], period="test")
    agent, (obs, _), rewards = pipeline.load_agent(folder / "0"), env.reset(), [0]
    for _ in range(29):
        obs, reward, *_ = env.step(agent.act(obs))
        rewards.append(reward)
    np.testing.assert_allclose(equity["agent"], 1e6 + 1e4 * np.cumsum(rewards))
    trades, report = pd.read_csv("out/trades.csv"), json.loads(Path("out/report.json").read_text())
    assert set(trades["ticker"]) == {"'=A1", "'0700"}
    assert report["agent"]["fees"] == pytest.approx(trades["fee"].sum())
    assert Path("out/backtest.png").read_bytes().startswith(b"\x89PNG")


def test_limit_order_trades_add_up_to_the_equity(tmp_path):
    data = saved(random_walk(150).drop([125, 126, 149, *range(150, 280)]))
    overrides = (f"env.data='{data}'", "env.kwargs.episode_bars=4", FEATURE, "max_env_step=4000")
    train(tmp_path / "run", *LIMITS, *SMALL, *overrides)
    report, trades = report_of("run"), pd.read_csv("out/trades.csv")
    flows = np.where(trades["side"] == "buy", -1, 1) * trades["shares"] * trades["price"]
    assert len(trades) > 10 and trades["ticker"].nunique() == 3
    assert flows.sum() - trades["fee"].sum() == pytest.approx(1e6 * report["agent"]["total_return"])


def test_a_multirun_gives_the_spread_over_seeds(sweep):
    report = report_of(sweep[0])
    returns = [run["total_return"] for run in report["runs"]]
    assert [run["seed"] for run in report["runs"]] == [0, 1] and returns[0] != returns[1]
    assert report["agent"]["total_return"] == pytest.approx(np.mean(returns))
    assert report["agent_spread"]["std"]["total_return"] == pytest.approx(np.std(returns, ddof=1))
    with pytest.raises(PacelineError, match="already has"):
        report_of(sweep[0])


def test_a_newer_file_extends_the_test_period_and_keeps_the_scalers(sweep):
    folder, frame = sweep
    later = frame.assign(date=frame["date"] + pd.offsets.BDay(150), tomorrow=5.0)
    newer = pd.concat([frame, later, frame.head(9).assign(ticker="NEW")])
    report_of(folder / "0", "old")
    report = report_of(folder / "0", data=saved(newer))
    assert report["period"]["bars"] == 180 and len(report["warnings"]) == 1
    assert "NEW" in report["warnings"][0]
    assert pd.read_csv("out/equity.csv")[:30].equals(pd.read_csv("old/equity.csv"))
    for bad, message in (
        (frame[frame["ticker"] == "0700"], "lacks tickers.*=A1"),
        (frame[frame["date"] < "2020-06-01"], "test period begins on 2020-06-17"),
        (frame[frame["date"].dt.day_of_week == 0], "a bar every 604,800 seconds"),
    ):
        with pytest.raises(PacelineError, match=message):
            report_of(folder / "0", "unused", data=saved(bad))


def test_a_changed_training_file_is_noticed(tmp_path):
    frame = random_walk(150)
    train(tmp_path / "run", "env=stocks", *SMALL, f"env.data='{saved(frame)}'", "max_env_step=512")
    frame[::-1].to_csv("prices.csv", sep=";")
    assert report_of("run", "resaved")["warnings"] == []
    frame.loc[140, PRICES] *= 1.01
    saved(frame)
    assert "in its test period only" in report_of("run", "later")["warnings"][0]
    frame.loc[10, PRICES] *= 1.01
    saved(frame)
    with pytest.raises(PacelineError, match="has changed since training"):
        report_of("run")
    assert "differs" in report_of("run", data="prices.csv")["warnings"][0]


def test_runs_that_cannot_be_backtested_say_why(sweep, tmp_path):
    train(tmp_path / "other", *toy("Counter"))
    with pytest.raises(PacelineError, match="not on env=stocks"):
        report_of("other")
    shutil.copytree(sweep[0] / "0", "mixed/0")
    train(tmp_path / "mixed/1", "env=stocks", *SMALL, "max_env_step=512")
    with pytest.raises(PacelineError, match="no common baseline"):
        report_of("mixed")


def test_training_resumes_exactly(tmp_path):
    overrides = ("env=stocks", *SMALL, f"env.data='{saved(random_walk(50))}'", "max_env_step=2048")
    train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "parts", 1, *overrides)
    resume(tmp_path / "parts")
    assert same_weights("whole", "parts")


def test_buy_and_hold_by_hand():
    frame = from_bars(A=[9, (10, 12, 10, 12), None, 15], B=[None, 30, 30, 33])
    market = Market(read_prices(saved(frame)), "2019-01-01", "2020-01-01")
    account = buy_and_hold(market, StocksOptions(capital=1000, fee=0.01, slippage=0))
    # 49 of A for 494.90 on the second day, and 16 of B for 484.80 on the third.
    assert account.equity == pytest.approx([1000, 1093.1, 1088.3, 1283.3])
    account = buy_and_hold(market, LimitOrdersOptions(capital=1000, fee=0.01))
    assert account.equity[-1] == pytest.approx(500 * (1.5 + 1.1) * 0.99 / 1.01)


def test_measures_by_hand():
    figures = Account(np.array([100, 120, 90, 90]), traded=250, fees=2).metrics(bars_per_year=4)
    sharpe = 2 * np.mean([0.2, -0.25, 0]) / np.std([0.2, -0.25, 0], ddof=1)
    expected = {"total_return": -0.1, "max_drawdown": 0.25, "turnover": 2.5, "fees": 2}
    assert figures == pytest.approx(expected | {"sharpe_ratio": sharpe})
    assert Account(np.ones(3), 0, 0).metrics(252)["sharpe_ratio"] is None
