import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from pipeline.commands.sweep.config_files import ConfigFiles
from pipeline.commands.sweep.plan import job_launches, plan_sweep, with_ready_plugins
from pipeline.errors import ConfigError
from tests.support.commands import call

JOBLIB, OPTUNA = "hydra/launcher=joblib", "hydra/sweeper=optuna"


def plan(*words):
    return plan_sweep(with_ready_plugins(words), ConfigFiles(None))


@pytest.mark.parametrize(
    ("words", "cores"),
    [
        (["seed=0,1"], 12),
        ([JOBLIB, "seed=0,1,2"], 4),
        ([JOBLIB, "seed=range(10000)"], 1),
        ([OPTUNA, "seed=range(1000000000)"], 12),
        ([JOBLIB, "seed=range(50)", "hydra.launcher.n_jobs=2"], 6),
        ([JOBLIB, OPTUNA, "policy.clip_ratio=interval(0.1,0.3)"], 3),
    ],
)
def test_the_cores_are_divided_among_the_jobs_that_run_at_once(words, cores, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "12")
    assert plan(*words).cores_per_job == cores


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["seed=range(7,99999999999)"], "more than 10,000 jobs"),
        (["seed=shuffle(range(1000000000000))", "seed=1"], "more than 10,000 jobs"),
        (["policy.clip_ratio=range(0,1,1e-300)"], "more than 10,000 jobs"),
        (["seed=range(101)", "max_env_step=range(100)"], "seed, max_env_step make more than"),
        (["seed=range(9000)", "env=glob(*)"], "more than 10,000 jobs"),
        ([OPTUNA, "seed=0,1", "hydra.sweeper.n_trials=10001"], "n_trials asks for more than"),
        ([OPTUNA, "hydra/sweeper/sampler=grid", "seed=range(1000000000)"], "more than 10,000"),
        (["seed=range(0,9,0)"], "not a range that can be listed"),
        ([OPTUNA], "nothing to search"),
        (["policy.clip_ratio=interval(0.1,0.3)"], "add hydra/sweeper=optuna"),
        (["hydra/launcher=submitit_slurm", "seed=0,1"], "srun is not on"),
    ],
)
def test_mistakes_are_named_before_any_job(words, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ConfigError, match=message):
        plan(*words)


def test_a_search_seeks_the_highest_return(capsys):
    with pytest.raises(SystemExit, match="add -m"):
        call("onpolicy", OPTUNA)
    with mock.patch.dict(os.environ):
        call("onpolicy", OPTUNA, "--cfg", "hydra", "--package", "hydra.sweeper")
    assert "direction: maximize" in capsys.readouterr().out


def test_a_missing_plugin_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "hydra_plugins.hydra_joblib_launcher", None)
    with pytest.raises(ConfigError, match="'joblib' extra"):
        plan(JOBLIB)


def test_a_list_of_seeds_must_not_repeat_one():
    with pytest.raises(ConfigError, match="different seeds"):
        job_launches(["seed=[1,1]"], ConfigFiles(None), Path("job"))
