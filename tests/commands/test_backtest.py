"""Training on prices and backtesting, from end to end."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import pipeline
from pipeline.commands.backtest.command import backtest
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.errors import PacelineError
from tests.support.commands import call
from tests.support.rig import command, interrupted, resume, same_weights, toy, train
from tests.tasks.prices import random_walk, saved

pytestmark = pytest.mark.slow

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
    config = BacktestOptions(str(run), out, "best")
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
    assert report["verdict"].startswith("The agent is ahead of buy-and-hold and the equal-weight")
    assert report["verdict"].endswith("it takes 3 seeds, and this has 1.")
    assert min(report["validation_sharpe_difference"].values()) > 3
    gain = 1e6 * report["agent"]["total_return"]
    assert sum(report["profit_by_ticker"].values()) == pytest.approx(gain)


@pytest.mark.parametrize("env", [("env=stocks",), LIMITS], ids=["stocks", "limit_orders"])
def test_a_random_walk_gives_no_profit_beyond_chance(env, tmp_path):
    data = saved(random_walk(1000, "AB"))
    train(tmp_path / "run", *env, *SMALL, f"env.data='{data}'", "max_env_step=15000")
    report = report_of("run")
    years = report["period"]["bars"] / report["period"]["bars_per_year"]
    assert (report["agent"]["sharpe_ratio"] or 0) * years**0.5 < 2  # a t statistic
    assert "beats" not in report["verdict"] and "ahead" not in report["verdict"]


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
    best = torch.load("run/checkpoints/best.pt")
    del best["provenance"]["layout_checked"]  # as in a run whose release may have misread the file
    torch.save(best, "run/checkpoints/best.pt")
    assert "differs" in report_of("run", "unmarked")["warnings"][0]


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


def test_other_costs_reprice_the_same_agent(sweep):
    run = sweep[0] / "0"
    usual, dear = report_of(run), report_of(run, "dear", fee=0.005, slippage=0)
    assert usual["return_by_cost"][-1]["cost"] == dear["fee"] == 0.005
    assert usual["return_by_cost"][-1]["agent"] == pytest.approx(dear["agent"]["total_return"])
    assert dear["agent"]["total_return"] < usual["agent"]["total_return"]
    trades = pd.read_csv("dear/trades.csv")
    np.testing.assert_allclose(trades["fee"], 0.005 * trades["shares"] * trades["price"])


def test_the_orders_for_tomorrow_are_those_of_the_backtest(sweep, capsys):
    run, frame = sweep[0] / "0", sweep[1]
    report_of(run, fee=0.001, slippage=0.0005)
    equity, held, trades = (pd.read_csv(f"out/{x}.csv") for x in ("equity", "positions", "trades"))
    for bar in (3, 17):
        today, tomorrow = equity["date"][bar : bar + 2]
        holdings = held[held["date"] == today]
        holdings.to_csv("holdings.csv", sep=";")
        cash = equity["agent"][bar] - holdings["value"].sum()
        data = saved(frame[frame["date"] <= today])
        capsys.readouterr()
        call("orders", f"run={run}", f"data={data}", f"cash={cash}", "holdings=holdings.csv")
        orders = pd.read_csv(io.StringIO(capsys.readouterr().out))
        expected = trades[trades["date"] == tomorrow]
        columns = ["ticker", "side", "shares"]
        assert len(orders) and sorted(orders[columns].values.tolist()) == sorted(
            expected[columns].values.tolist()
        )


def test_orders_are_sized_at_traded_prices(sweep, capsys):
    run, frame = sweep[0] / "0", sweep[1]
    Path("held.csv").write_text("ticker,shares\n0700,50\n")
    outputs = []
    for prices in (frame, frame.assign(adj_close=frame["close"] * 7)):
        call("orders", f"run={run}", f"data={saved(prices)}", "cash=1e4", "holdings=held.csv")
        outputs.append(capsys.readouterr())
    assert outputs[0].out == outputs[1].out and outputs[0].out.count("\n") > 1
    assert f"wealth is {1e4 + 50 * frame['close'].iloc[-1]:,.2f}" in outputs[1].err
    stale = saved(frame.assign(close=frame["close"] * 0.9))
    with pytest.raises(SystemExit, match="lacks the last traded price"):
        call("orders", f"run={run}", f"data={stale}", "cash=1e4")


def test_a_split_in_the_test_period_is_refused_or_reported(sweep):
    run, frame = sweep[0] / "0", sweep[1].assign(volume=1)
    true = report_of(run, "true", data=saved(frame))
    frame.loc[:139, PRICES] *= 2
    words = f"run={run}", "out=out", f"data={saved(frame)}"
    with pytest.raises(SystemExit, match=r"row 142.*jumps=repair"):
        call("backtest", *words)
    call("backtest", *words, "jumps=[2020-01-02]")
    report = json.loads(Path("out/report.json").read_text())
    assert report["buy_and_hold"] == pytest.approx(true["buy_and_hold"])
    assert "repaired" in report["warnings"][0] and "row 142" in report["warnings"][0]


def test_a_run_from_before_jumps_were_checked_goes_on_with_its_prices(tmp_path):
    frame = random_walk(50).assign(volume=1)
    frame.loc[:9, PRICES] *= 2
    overrides = ("env=stocks", *SMALL, f"env.data='{saved(frame)}'", "max_env_step=1024")
    train(tmp_path / "whole", *overrides, "env.kwargs.jumps=keep")
    interrupted(tmp_path / "old", 1, *overrides, "env.kwargs.jumps=keep")
    config = yaml.safe_load(Path("old/config.yaml").read_text())
    del config["env"]["kwargs"]["jumps"]
    del config["model"]["actor_keys"]  # as in format 1
    Path("old/config.yaml").write_text(yaml.safe_dump(config))
    for path in Path("old/checkpoints").glob("*.pt"):
        state = torch.load(path)
        state["config"]["env"]["kwargs"]["jumps"] = "unchecked"  # as reading format 1 gives it
        torch.save(state, path)
    resume(tmp_path / "old")
    assert same_weights("whole", "old")
    with pytest.raises(PacelineError, match="jumps=repair"):
        report_of("old")
    with pytest.raises(PacelineError, match="jumps=repair"):
        pipeline.train({"init_from": "old"})
    assert "repaired" in report_of("old", jumps="repair")["warnings"][0]
    saved(frame.assign(splits=2 * (frame.index == 10)))  # a column that its release ignored
    assert "were applied" in report_of("old", "again")["warnings"][0]


@pytest.mark.parametrize(
    ("holdings", "message"),
    [
        ("ticker,shares\nZZ,1\n", "row 2.*'ZZ' is not a ticker of this agent"),
        ("Symbol,Qty\n0700,1\n0700,2\n", "row 3.*listed twice"),
        ("ticker,shares\n0700,-1\n", "short position"),
        ("ticker,value\n0700,1\n", "ticker and shares"),
    ],
)
def test_bad_holdings_are_named(sweep, holdings, message):
    Path("held.csv").write_text(holdings)
    words = f"run={sweep[0] / '0'}", f"data={sweep[0] / 'prices.csv'}", "cash=1e4"
    with pytest.raises(SystemExit, match=message):
        call("orders", *words, "holdings=held.csv")
