"""Weights & Biases offline, and MLflow on a local store, each across a resume."""

import json
import sys
from pathlib import Path

import pytest

from pipeline.errors import ConfigError
from tests.support.rig import interrupted, metrics, resume, toy, train

pytestmark = pytest.mark.slow

RUN = Path("run")


def test_mlflow_gets_the_config_and_every_row_in_one_run(monkeypatch, tmp_path):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    interrupted(RUN, 1, *toy("Drift"), "loggers=[mlflow]")
    resume(RUN, "max_env_step=128")
    client = mlflow.MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("paceline").experiment_id])
    assert (run.info.status, run.data.params["collector.n_sample"]) == ("FINISHED", "32")
    history = [(x.step, x.value) for x in client.get_metric_history(run.info.run_id, "entropy")]
    assert history == [(row["env_step"], row["entropy"]) for row in metrics(RUN, "entropy")]


def test_wandb_gets_the_config_and_every_row_under_one_id(monkeypatch, tmp_path):
    import wandb

    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    interrupted(RUN, 1, *toy("Drift"), "loggers=[wandb]")
    resume(RUN)
    wandb.teardown()
    files = list(RUN.glob("wandb/offline-run-*/*.wandb"))
    run_id = json.loads((RUN / "trackers.json").read_text())["wandb"]
    assert files and {file.name for file in files} == {f"run-{run_id}.wandb"}
    recorded = b"".join(file.read_bytes() for file in files)
    assert b"encoder_hidden_size_list" in recorded
    assert repr(metrics(RUN, "entropy")[-1]["entropy"]).encode() in recorded


@pytest.mark.parametrize("name", ["wandb", "mlflow"])
def test_a_missing_client_names_its_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ConfigError, match=rf"pip install '.\[{name}\]'"):
        train(RUN, *toy("Drift"), f"loggers=[{name}]")
