"""Whatever happens to a long run, its agents survive and one printed command goes on from there."""

import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
import yaml

import pipeline
from pipeline.artifacts.recorder import Recorder
from pipeline.errors import ConfigError, DivergedError, EnvError, Interrupted, RunError
from pipeline.learners.optimiser import FlatAdam
from tests.support.rig import (
    ENVIRON,
    Rig,
    after_update,
    checkpoint,
    interrupted,
    metrics,
    odd,
    resume,
    same_weights,
    start,
    toy,
    toy_dqn,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow

RUN = Path("run")
BEST, LAST = RUN / "checkpoints/best.pt", RUN / "checkpoints/last.pt"
OFTEN = "checkpoint.every_env_steps=32", "evaluator.every_env_steps=32"


def printed_overrides(text):
    words = shlex.split(next(line for line in text.splitlines()[::-1] if " -m entry." in line))
    return words[3:]


def test_a_resume_never_replaces_a_better_best_agent():
    interrupted(RUN, 2, *toy_dqn("Counter"), *OFTEN, "learner.save_replay=false")
    best = checkpoint(RUN, "best")
    best["result"] |= {"mean_return": 9, "metric": 9}
    torch.save(best | {"env_step": 96}, BEST)
    found_before_the_kill = BEST.read_bytes()
    assert resume(RUN, "max_env_step=192")["best_return"] == 9
    assert BEST.read_bytes() == found_before_the_kill


@pytest.mark.parametrize("accident", ["trimmed", "best copied over last"])
def test_a_folder_left_with_only_its_best_agent_prints_a_way_on(accident):
    train(RUN, *toy("Drift"))
    for path in RUN.rglob("*.*"):
        if path.name not in ("config.yaml", "best.pt"):
            path.unlink()
    if accident != "trimmed":
        shutil.copy(BEST, LAST)
    best = BEST.read_bytes()
    with pytest.raises(RunError, match=r"last\.pt") as refusal:
        resume(RUN)
    assert pipeline.train(printed_overrides(str(refusal.value)))["env_steps"] == 96
    assert BEST.read_bytes() == best


@pytest.mark.parametrize("name", ["checkpoints/last.pt", "launch.yaml", "metrics.jsonl"])
def test_a_run_recovers_from_a_spoilt_file(name):
    train(Path("whole"), *toy("Drift"), *OFTEN)
    interrupted(RUN, 2, *toy("Drift"), *OFTEN)
    spoilt = {"launch.yaml": b"choices: {env: 'gy", "metrics.jsonl": b'32\n{"env_step": 6'}
    (RUN / name).write_bytes(spoilt.get(name) or BEST.read_bytes())
    resume(RUN)
    assert same_weights("whole", RUN)


def test_a_cut_config_is_named():
    train(RUN, *toy("Drift"))
    (RUN / "config.yaml").write_text((RUN / "config.yaml").read_text()[:300])
    with pytest.raises(ConfigError, match=r"config\.yaml"):
        resume(RUN)


@pytest.fixture
def default_sighup():
    """The tests themselves may be running under nohup."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGTERM"])
def test_a_signal_saves_the_run_though_it_comes_again_during_the_save(name, default_sighup):
    number, save_last = getattr(signal, name), Recorder.save_last

    def save_under_fire(*arguments):
        with mock.patch("time.monotonic", lambda: 1e12):
            signal.raise_signal(number)
        save_last(*arguments)

    with (
        after_update(2, lambda: signal.raise_signal(number)),
        mock.patch.object(Recorder, "save_last", save_under_fire),
        pytest.raises(Interrupted),
    ):
        train(RUN, *toy("Drift"))
    assert checkpoint(RUN)["env_step"] == 64


def test_nohup_is_respected(default_sighup):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with after_update(1, lambda: signal.raise_signal(signal.SIGHUP)):
        assert train(RUN, *toy("Drift"))["env_steps"] == 96


def test_a_closed_output_pipe_saves_the_run():
    with start(
        *toy("Drift"),
        "max_env_step=1e9",
        "checkpoint.every_env_steps=1e9",
        "hydra.run.dir=run",
        cwd=".",
    ) as process:
        wait_for(lambda: (RUN / "metrics.jsonl").exists())
        process.stdout.close()
        assert process.wait(60) == 128 + signal.SIGPIPE
    assert checkpoint(RUN)["env_step"] == metrics(RUN)[-1]["env_step"] > 0


def test_the_printed_command_can_be_pasted_into_a_shell(capsys):
    folder = Path("it's $my run, (v=2) ${é}\\").absolute()
    interrupted(folder, 1, *toy("Drift"))
    line = capsys.readouterr().err.splitlines()[-1]
    subprocess.run(line, shell=True, check=True, env=ENVIRON, timeout=120)
    assert checkpoint(folder)["env_step"] == 96


def test_after_a_divergence_the_printed_command_lowers_the_learning_rate_and_that_is_recorded(
    capsys,
):
    interrupted(RUN, 1, *toy("Drift"))
    with pytest.raises(DivergedError):
        resume(RUN, "learner.learning_rate=1e30")
    assert printed_overrides(capsys.readouterr().err)[1] == "learner.learning_rate=1e+29"
    resume(RUN, "learner.learning_rate=1e-4")
    assert metrics(RUN, "learning_rate")[1]["learning_rate"] == pytest.approx(1e-4 * 2 / 3)
    change = yaml.safe_load((RUN / "launch.yaml").read_text())["changes"][-1]
    assert change == {"env_step": 32, "key": "learner.learning_rate", "from": 1e-3, "to": 1e-4}


def test_data_may_move_but_not_change():
    Path("old.txt").write_text("3")
    interrupted(RUN, 1, *odd("FromFile"), f"env.data={Path('old.txt').absolute()}")
    Path("old.txt").rename("new.txt")
    Path("other.txt").write_text("4")
    with pytest.raises(ConfigError, match=r"old.txt is gone.*env.data="):
        resume(RUN)
    with pytest.raises(ConfigError, match=r"other.txt differ"):
        resume(RUN, "env.data=other.txt")
    assert resume(RUN, "env.data=new.txt")["env_steps"] == 96


def test_restarts_count_within_a_window():
    overrides = *odd("Mishap", "subprocess", kind="exit", at=1), "env_manager.workers=1"
    with Rig(*overrides, "env_manager.max_retry=1", "env_manager.retry_window_seconds=1e-3") as rig:
        rig.envs.reset()
        valid = [rig.envs.step(np.zeros((4, 1), np.float32)).valid.all() for _ in range(6)]
    assert valid == [True, False] * 3


def test_a_suspended_job_does_not_count_as_hung():
    slow = *toy("Drift", "subprocess", pause=0.05), "env_manager.timeout_seconds=2"
    with start(*slow, "env_manager.workers=1", "hydra.run.dir=run", cwd=".") as process:
        wait_for(lambda: (RUN / "metrics.jsonl").exists())
        time.sleep(0.3)
        workers = psutil.Process(process.pid).children(recursive=True)
        for member in (psutil.Process(process.pid), *workers):
            member.suspend()
        time.sleep(3)
        os.kill(process.pid, signal.SIGCONT)  # first, so that it finds no answer waiting
        time.sleep(0.1)
        for member in workers:
            member.resume()
        assert "Restarting" not in process.communicate(timeout=120)[0]
    assert process.returncode == 0


def test_a_start_that_failed_leaves_its_folder_free():
    with pytest.raises(EnvError):
        train(RUN, *odd("Mishap", kind="exit", at=0))
    assert (RUN / "error.txt").exists()
    assert train(RUN, *odd("Quiz"))["env_steps"] == 96
    with pytest.raises(ConfigError, match="already in use"):
        train(RUN, *odd("Quiz"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("policy.type", "planted.Policy"),
        ("model.encoder", {"_target_": "planted.Encoder"}),
        ("env.id", "planted:Env-v0"),
        ("env.wrappers", [{"_target_": "planted.Wrapper"}]),
        ("env.train_wrappers", [{"_target_": "planted.Wrapper"}]),
    ],
)
def test_only_the_readable_config_can_name_code(key, value):
    train(RUN, "env=cartpole", "max_env_step=1", "evaluator.n_episode=1")
    Path("planted.py").write_text("open('imported', 'w')")
    for path in (BEST, LAST):
        contents, (section, name) = torch.load(path), key.split(".")
        contents["config"][section][name] = value
        torch.save(contents, path)
    assert pipeline.evaluate(RUN, n_episode=1)["mean_return"] > 5
    with pytest.raises(ConfigError, match=key):
        resume(RUN)
    if key != "env.train_wrappers":  # nothing but training makes those
        (RUN / "config.yaml").unlink()
        with pytest.raises(RunError, match="would import code"):
            pipeline.evaluate(RUN)
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.encoder_hidden_size_list=[100000000000]"],
        ["model.actor_head_layer_num=1", "model.actor_head_hidden_size=1e11"],
        ["model.critic_head_layer_num=1e10"],
        ["model=recurrent", "model.rnn_hidden_size=1e7"],
        ["evaluator.workers=1e6"],
        ["policy=dqn", "learner.batch_size=1e12"],
        ["policy=dqn", "policy.nstep=1e12"],
        ["learner.threads=1e9"],
    ],
)
def test_what_cannot_fit_is_refused_by_its_key(overrides):
    with pytest.raises(ConfigError, match=overrides[-1].partition("=")[0]):
        train(RUN, "env=cartpole", *overrides)


def test_a_failed_allocation_is_explained(monkeypatch):
    monkeypatch.setattr(FlatAdam, "step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RunError, match=r"out of memory\. Lower learner\.batch_size"):
        train(RUN, "env=cartpole")
