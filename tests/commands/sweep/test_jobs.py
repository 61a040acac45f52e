"""Sweeps under each plugin, with real processes."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path
from unittest import mock

import psutil
import pytest
from submitit.core.utils import UncompletedJobError

from entry.__main__ import main
from pipeline import api
from pipeline.commands.sweep import scheduler
from pipeline.commands.sweep.job import _train_or_resume
from pipeline.commands.sweep.process import JobStopped
from pipeline.config.yaml_files import read_yaml
from pipeline.system import processes
from tests.support.commands import call
from tests.support.rig import (
    ENVIRON,
    checkpoint,
    command,
    interrupted,
    make_launch,
    metrics,
    same_weights,
    start,
    toy,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow

MY_ENVS = """
import os, signal, gymnasium
from tests.support.envs import Drift

class Mine(Drift):
    def __init__(self, centre):
        if centre < 0:
            os.kill(os.getppid(), signal.SIGKILL)  # the trainer, as when memory runs out
        super().__init__(centre)
        open("cores_" + os.environ["PACELINE_CORES"], "w").close()

gymnasium.register("Mine-v0", entry_point="my_envs:Mine")
"""


def quiet(*arguments, **keywords):
    """Drawing a curve would be a third of a job's time."""
    return [*toy(*arguments, **keywords), "loggers=[]"]


def test_each_joblib_job_equals_the_run_alone_and_a_killed_one_loses_no_other(
    tmp_path, monkeypatch
):
    Path("my_envs.py").write_text(MY_ENVS)
    monkeypatch.setitem(ENVIRON, "PACELINE_CORES", "2")
    sweep = "env.id=my_envs:Mine-v0", "+env.kwargs.centre=-1,0,5", "hydra.sweep.dir=jobs"
    result = command(
        "-m", "hydra/launcher=joblib", *quiet("Drift", "subprocess"), *sweep, cwd=tmp_path
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.index("killed by signal 9") < result.stderr.index("[2] Training")
    assert "signal 9" in Path("jobs/0/error.txt").read_text()
    assert [path.name for path in tmp_path.glob("cores_*")] == ["cores_1"]
    for job, centre in (("1", 0), ("2", 5)):
        train(tmp_path / job, *quiet("Drift", centre=centre))
        assert same_weights(tmp_path / job, tmp_path / "jobs" / job)


def test_a_second_joblib_sweep_of_a_process_works_in_its_own_folder(tmp_path, monkeypatch):
    sweep = "-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "seed=0,1", "max_env_step=1"
    env = *quiet("Drift"), "env.id=my_envs:Mine-v0", "+env.kwargs.centre=0"
    for folder in (tmp_path / "first", tmp_path / "second"):
        folder.mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setattr("sys.argv", ["paceline", "onpolicy", *sweep, *env])
        Path("my_envs.py").write_text(MY_ENVS)
        main()
        assert list(folder.glob("cores_*"))


def test_a_submitit_job_equals_the_run_alone_and_a_failure_reaches_the_terminal(tmp_path):
    sweep = "hydra/launcher=submitit_local", "seed=-1,1", "hydra.sweep.dir=jobs"
    result = command("-m", *quiet("Drift"), *sweep, cwd=tmp_path)
    assert result.returncode == 1 and "Error in job 0: seed must be at least 0" in result.stderr
    train(tmp_path / "alone", *quiet("Drift"), "seed=1")
    assert same_weights(tmp_path / "alone", tmp_path / "jobs/1")


def test_a_search_scores_the_mean_over_seeds_and_outlives_a_failed_trial(monkeypatch, capsys):
    monkeypatch.setattr(processes, "can_start_children", lambda: False)  # much quicker
    search = "hydra/sweeper=optuna", "policy.clip_ratio=7,0.1"
    trials = "hydra.sweeper.n_trials=2", "hydra.sweeper.sampler.seed=0"  # one of each
    with mock.patch.dict(os.environ):
        call("onpolicy", "-m", *search, *trials, *quiet("Drift"), "hydra.sweep.dir=jobs")
    printed = capsys.readouterr()
    summaries = Path("jobs").glob("*/seed_*/summary.json")
    returns = {json.loads(path.read_text())["final_return"] for path in summaries}
    best = read_yaml(Path("jobs/optimization_results.yaml"))
    assert len(returns) == 3 and best["best_value"] == pytest.approx(sum(returns) / 3)
    assert "Best mean final return" in printed.out and "Warning: Failed in" in printed.err


def test_a_signal_saves_the_job_under_way_and_leaves_no_process(tmp_path):
    sweep = "seed=0,1", "hydra.sweep.dir=jobs"
    process = start("-m", *quiet("Drift"), "max_env_step=1e9", *sweep, cwd=tmp_path)
    try:
        log = Path("jobs/0/metrics.jsonl")
        wait_for(lambda: log.exists() and log.stat().st_size)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        printed = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert process.returncode == 143 and "[0] Saved at step" in printed
    assert Path("jobs/0/checkpoints/last.pt").exists() and not Path("jobs/1").exists()
    wait_for(lambda: not any(map(is_running, children)), seconds=5)


def test_a_submitted_job_saves_when_only_its_own_process_is_signalled(tmp_path):
    sweep = "hydra/launcher=submitit_local", "max_env_step=1e9", "hydra.sweep.dir=jobs"
    process = start("-m", *quiet("Drift"), *sweep, cwd=tmp_path)
    try:
        log = Path("jobs/0/metrics.jsonl")
        wait_for(lambda: log.exists() and log.stat().st_size)
        [controller] = psutil.Process(process.pid).children()
        controller.terminate()  # it passes that on to the job alone, as scancel does
        printed = process.communicate(timeout=60)[0]
    finally:
        process.kill()
    assert process.returncode == 1 and "Stopped early" in printed and "Go on with" in printed
    assert checkpoint("jobs/0")["env_step"] == metrics("jobs/0")[-1]["env_step"]


@pytest.mark.parametrize(
    ("answer", "ending"),
    [(SystemExit(144), SystemExit), (UncompletedJobError("timed-out too many times"), JobStopped)],
)
def test_a_time_out_saves_before_submitit_requeues_or_gives_up(answer, ending):
    events = mock.Mock(**{"submitit.side_effect": answer})
    before = signal.signal(signal.SIGUSR2, events.submitit)
    try:
        with pytest.raises(ending), scheduler.saving_for_scheduler(events, on_cluster=True):
            signal.raise_signal(signal.SIGUSR2)
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert [name for name, _, _ in events.mock_calls] == ["stop", "submitit"]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_requeued_job_resumes_its_run_and_repeats_no_finished_one(tmp_path):
    whole = train(tmp_path / "whole", *quiet("Drift"))
    interrupted(tmp_path / "job", 1, *quiet("Drift"))
    launch = replace(make_launch(*quiet("Drift")), run_dir=tmp_path / "job")
    assert _train_or_resume(launch, lambda x: api.run(x)["final_return"]) == whole["final_return"]
    assert same_weights(tmp_path / "whole", tmp_path / "job")
    assert _train_or_resume(launch, pytest.fail) == whole["final_return"]
