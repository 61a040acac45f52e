"""Training window by window, and one backtest over them all."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline.commands.walkforward.plan import Plan, begin_or_resume, former_defaults
from pipeline.tasks.trading.options import Options
from pipeline.tasks.trading.windows import walk_forward_windows
from tests.support.commands import call
from tests.support.rig import command, interrupted, same_weights
from tests.tasks.prices import random_walk, saved

pytestmark = pytest.mark.slow

SMALL = ["collector.env_num=8", "collector.n_sample=64", "max_env_step=128", "loggers=[]"]


@pytest.mark.parametrize(("rolling", "train"), [(False, [1, 1, 1]), (True, [1, 5, 9])])
def test_the_windows(rolling, train):
    dates = pd.date_range("2020-01-01", periods=24).to_numpy()
    windows = pd.DataFrame(walk_forward_windows(dates, Options(), 3, rolling))
    days = [pd.to_datetime(windows[name]).dt.day.tolist() for name in windows]
    assert days == [train, [10, 14, 18], [13, 17, 21]]


def test_the_windows_are_joined_and_an_interrupted_test_resumes(tmp_path):
    data = f"env.data={saved(random_walk(160, 'AB'))}"
    words = ["out=wf", "windows=2", "seeds=[4,7]", "rolling=true", data, *SMALL]
    result = command(*words, "hydra/launcher=joblib", module="entry.walkforward", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    report, equity = json.loads(Path("wf/report.json").read_text()), pd.read_csv("wf/equity.csv")
    spans = [(window["start"], window["end"]) for window in report["windows"]]
    assert spans == [("2020-04-22", "2020-06-17"), ("2020-06-17", "2020-08-11")]
    assert list(equity)[3:] == ["agent_4", "agent_7"] and len(equity) == 80

    call("backtest", "run=wf/runs/1", "out=first")  # the first window's agent, alone
    alone = pd.read_csv("first/equity.csv")["agent"]
    assert alone[:41].equals(equity["agent_7"][:41]) and alone[41] != equity["agent_7"][41]

    Path("wf/runs/3").rename("whole")
    dates = json.loads(Path("wf/walkforward.json").read_text())["windows"][1]
    starts = [f"env.kwargs.{key}={day}" for key, day in dates.items()]
    interrupted(tmp_path / "wf/runs/3", 1, "env=stocks", data, *SMALL, *starts, "seed=7")
    shutil.rmtree("wf/runs/2")
    with pytest.raises(SystemExit, match="has not finished"):
        call("backtest", "run=wf", "out=early")
    with pytest.raises(SystemExit, match=r"'env\.kwargs\.fee' differs"):
        call("walkforward", *words, "env.kwargs.fee=0")
    finished = Path("wf/runs/0/summary.json").stat().st_mtime_ns
    result = command(*words, module="entry.walkforward", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert Path("wf/runs/0/summary.json").stat().st_mtime_ns == finished
    assert same_weights("whole", "wf/runs/3") and pd.read_csv("wf/equity.csv").equals(equity)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("seed=1", "sets 'seed' itself"),
        ("env=cartpole", "not on env=stocks"),
        ("windows=5000", "fewer than 2 bars"),
        ("seeds=[1,1]", "different seeds"),
    ],
)
def test_a_mistake_is_found_before_any_training(word, message):
    with pytest.raises(SystemExit, match=message):
        call("walkforward", "out=wf", word)
    assert not Path("wf").exists()


def test_only_the_first_command_gets_back_the_defaults_that_a_test_began_with(tmp_path):
    folder = tmp_path / "wf"
    begin_or_resume(Plan([], [0], {"env.norm_obs_epsilon": 0.5, "policy.type": "a.B"}), folder)
    (folder / "runs").mkdir()
    task = "[env=stocks, device=cpu, '++env.kwargs={a:1}', seed=0]"
    (folder / "runs/multirun.yaml").write_text(f"hydra: {{overrides: {{task: {task}}}}}")
    today = Plan([], [0], {"env.norm_obs_epsilon": 0.0, "policy.type": "ppo"})
    assert former_defaults(today, folder, ["env=stocks"]) == ["env.norm_obs_epsilon=0.5"]
    assert former_defaults(today, folder, ["env=stocks", "env.norm_obs_epsilon=0"]) == []
