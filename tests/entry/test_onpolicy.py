"""The command line, as a user meets it."""

import json
import os
import pty
import re
import subprocess
import sys
import termios

import pytest
import yaml

from entry.__main__ import main
from pipeline.commands.show_config import help_text
from pipeline.config.compose import compose
from pipeline.system.validation import dotted
from tests.support.rig import ENVIRON, ROOT, command, same_weights, toy, train

pytestmark = pytest.mark.slow


def test_help_lists_groups_and_keys_without_importing_torch(tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRON, "PYTHONPROFILEIMPORTTIME", "1")
    result = command("onpolicy", "--help", module="entry", cwd=tmp_path)
    assert (
        result.returncode == 0
        and "bipedalwalker" in result.stdout
        and "clip_ratio" in result.stdout
    )
    assert " hydra\n" in result.stderr and " torch\n" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["policy.clip_ration=0.1"], "policy.clip_ratio"),
        (["-m", "seed=0,1", "policy.clip_ration=0.1"], "policy.clip_ratio"),
        (["env=gym", "env.id=CartPole-v7"], "Did you mean 'CartPole-v"),
        (["env=cartpole", "collector.n_sample=1e12"], "GB of memory"),
        (["--config-dir", "nowhere"], "nowhere"),
        (["--config-name", "config"], "Unknown flag '--config-name'"),
    ],
)
def test_a_mistake_gets_one_line_before_torch_is_imported(
    arguments, message, tmp_path, monkeypatch
):
    monkeypatch.setitem(ENVIRON, "PYTHONPROFILEIMPORTTIME", "1")
    result = command(*arguments, cwd=tmp_path)
    others = "import time:", "Setting up a run"
    [line] = [line for line in result.stderr.splitlines() if not line.startswith(others)]
    assert result.returncode != 0 and message in line and " torch\n" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_first_line_comes_before_the_slow_imports(tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRON, "PYTHONPROFILEIMPORTTIME", "1")
    result = command("env=gym", "env.id=CartPole-v7", cwd=tmp_path)
    before, line, _ = result.stderr.partition("Setting up a run on CartPole-v7.")
    assert line and " torch\n" not in before and " gymnasium\n" not in before


def test_cfg_shows_the_config_that_would_run(tmp_path):
    result = command("env=cartpole", "--cfg", "job", cwd=tmp_path, module="entry.offpolicy")
    config = yaml.safe_load(result.stdout)
    assert (config["env"]["id"], config["policy"]["type"]) == ("CartPole-v1", "dqn")


@pytest.mark.parametrize(
    ("words", "env_id"),
    [
        ([], "ALE/Pong-v5"),
        (["policy=sac"], "HalfCheetah-v5"),
        (["policy=td3"], "HalfCheetah-v5"),
        (["policy=sac", "env.id=Pendulum-v1"], "Pendulum-v1"),
    ],
)
def test_offpolicy_has_a_default_env_for_each_policy(words, env_id, monkeypatch, capsys):
    arguments = ["paceline", "offpolicy", "-c", "job", *words]
    monkeypatch.setattr(sys, "argv", list(arguments))
    main()
    assert yaml.safe_load(capsys.readouterr().out)["env"]["id"] == env_id
    assert sys.argv == arguments


def test_every_key_in_the_help_exists():
    keys = re.findall(r"^  ([a-z_]+\.[a-z_]+) ", help_text(None), re.MULTILINE)
    on_policy = dotted(compose(["env=cartpole"]).values)
    off_policy = dotted(compose(["env=cartpole", "policy=dqn"]).values)
    assert keys and set(keys) <= on_policy.keys() | off_policy.keys()


def test_a_normal_run_prints_only_our_own_lines(tmp_path):
    short = "max_env_step=1", "env.max_episode_steps=20", "hydra.run.dir=run"
    result = command("env=halfcheetah", *short, cwd=tmp_path)
    starts = [line.split()[0] for line in result.stderr.splitlines() if not line.startswith("Step")]
    overview = "Observations:", "Actions:", "Network:", "Runner:", "Env"
    assert starts == ["Setting", "Training", *overview, "Tuned", "Reached"]
    assert result.stdout.startswith("Final return") and str(tmp_path / "run") in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_script_needs_no_main_guard_and_a_terminal_gets_a_bar(tmp_path):
    overrides = [*toy("Drift", "subprocess"), "env.id=Mine-v0"]
    (tmp_path / "script.py").write_text(f"""
import gymnasium, pipeline, tests.support.envs

class Mine(tests.support.envs.Counter): ...

gymnasium.register("Mine-v0", entry_point="__main__:Mine")
print("scored", pipeline.train({overrides})["final_return"])
""")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    printed = subprocess.check_output([sys.executable, "script.py"], env=ENVIRON, stderr=theirs)
    screen = os.read(ours, 100_000).decode()
    os.close(ours)
    os.close(theirs)
    assert printed.count(b"scored 3.0") == 1
    assert "100%|" in screen and "steps/s, return 3" in screen and "left" in screen


def test_each_job_of_a_sweep_equals_the_run_alone_and_a_failure_loses_no_other(tmp_path):
    (tmp_path / "my_envs.py").write_text((ROOT / "tests/support/envs.py").read_text())
    overrides = [line for line in toy("Drift", "subprocess") if not line.startswith("env.id")]
    sweep = "env.id=my_envs:Drift-v0", "seed=0,1", "policy.clip_ratio=7,0.1", "hydra.sweep.dir=jobs"
    result = command("-m", *overrides, *sweep, cwd=tmp_path)
    assert result.returncode != 0 and "Traceback" not in result.stderr
    assert result.stderr.index("clip_ratio must be") < result.stderr.index("Training ppo")
    assert json.loads((tmp_path / "jobs/1/summary.json").read_text())["env_steps"] == 96
    train(tmp_path / "alone", *toy("Drift"), "seed=1", "policy.clip_ratio=0.1")
    assert same_weights(tmp_path / "alone", tmp_path / "jobs/3")
