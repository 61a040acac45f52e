"""Trackers that refuse, hang or go away, on rows written by hand."""

import contextlib
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import mlflow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric

from pipeline.artifacts.writers import background, mlflow_tracker
from pipeline.artifacts.writers.build import build_writers
from pipeline.artifacts.writers.jsonl import JsonlWriter
from pipeline.artifacts.writers.mlflow_names import free_name
from pipeline.artifacts.writers.writer import RunInfo
from tests.support.rig import wait_for


@pytest.fixture(autouse=True)
def _a_store_of_files(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "store")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr(background, "_SEND_EVERY_SECONDS", 0.02)
    monkeypatch.setattr(background, "_LAST_TRY_PAUSE_SECONDS", 0)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@contextlib.contextmanager
def session(run, tracker="mlflow", from_step=0, config=None, completes=True):
    """Gives a function that logs the row of the next step. Each step has one row."""
    run.mkdir(exist_ok=True)
    (run / "summary.json").unlink(missing_ok=True)
    jsonl = JsonlWriter(run, keep_rows=from_step)
    [writer] = build_writers([tracker])
    writer.start(RunInfo(run, config or {}, from_step))
    yield lambda row: jsonl.write({"env_step": jsonl.rows + 1, "wall_seconds": jsonl.rows} | row)
    if completes:
        (run / "summary.json").write_text("{}")
    jsonl.close()
    writer.close()


def log_losses(run, losses, **options):
    with session(run, **options) as log:
        for loss in losses:
            log({"loss": loss})


def client(run):
    return mlflow.MlflowClient(str(run.parent / "store"))


def run_id(run):
    return json.loads((run / "trackers.json").read_text())["mlflow"]


def history(run, name="loss"):
    return [(x.step, x.value) for x in client(run).get_metric_history(run_id(run), name)]


@pytest.mark.slow
@given(st.lists(st.text("a/. $é\0", max_size=4) | st.text(min_size=251), unique=True, max_size=5))
def test_every_key_gets_a_name_of_its_own_that_mlflow_takes(keys):
    names = []
    for key in keys:
        names.append(free_name(key, names))
        _validate_metric(names[-1], 0.0, 0, 0)
    assert len(set(names)) == len(keys)


def test_no_name_or_setting_costs_a_metric(run):
    keys = ["loss", "loss/actor", "q/1", "q", "//arm/../x", "gain $", "gain €", "é" * 300]
    settings = {"paths": {"/a": 1, "b": 2, "b/c": 3}, "symbols": ["XY"] * 9000}
    with session(run, config=settings) as log:
        for _ in range(2):
            log({key: value for value, key in enumerate(keys)})
    data = client(run).get_run(run_id(run)).data
    series = sorted(history(run, name) for name in data.metrics if name != "wall_seconds")
    assert series == [[(1, value), (2, value)] for value in range(8)]
    assert history(run) == [(1, 0), (2, 0)]
    assert sorted(text[:5] for text in data.params.values()) == ["1", "2", "3", "['XY'"]


@pytest.mark.parametrize("method", ["get_experiment_by_name", "log_batch", "set_terminated"])
def test_what_an_outage_held_back_is_sent_once(run, method, capsys):
    real = getattr(mlflow.MlflowClient, method)
    calls = []

    def failing(*args, **kwargs):
        calls.append(args)
        if len(calls) <= 2:
            raise ConnectionError("no route")
        return real(*args, **kwargs)

    with mock.patch.object(mlflow.MlflowClient, method, failing):
        log_losses(run, [5, 6])
    assert history(run) == [(1, 5), (2, 6)]
    assert client(run).get_run(run_id(run)).info.status == "FINISHED"
    assert capsys.readouterr().err.count("Warning") == 1


def test_a_silent_server_holds_nothing_up_and_a_resume_sends_the_run(run, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as server, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        patch.setattr(mlflow_tracker.MlflowTracker, "patience_seconds", 0.1)
        log_losses(run, [5, 6])
        [waiting] = [thread for thread in threading.enumerate() if thread.name == "mlflow"]
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        server.close()
        waiting.join()
    assert "lacks 2 of its rows" in capsys.readouterr().err
    log_losses(run, [], from_step=2)
    assert history(run) == [(1, 5), (2, 6)]


@pytest.mark.parametrize(
    ("again", "same_run"), [([6, 7, 8], True), ([6, 0, 8], False), ([6], False)]
)
def test_rows_past_a_checkpoint_appear_once_and_as_they_now_are(run, again, same_run):
    log_losses(run, [5, 6, 7], completes=False)
    first = run_id(run)
    log_losses(run, again, from_step=1)
    assert history(run) == list(enumerate([5, *again], start=1))
    assert (run_id(run) == first) == same_run


def test_a_resume_from_another_folder_finds_the_store(run, monkeypatch):
    log_losses(run, [5], completes=False)
    monkeypatch.chdir(run)
    log_losses(run, [6], from_step=1)
    assert history(run) == [(1, 5), (2, 6)] and not Path("store").exists()


def test_a_run_that_is_deleted_on_the_way_is_sent_again_whole(run):
    with session(run) as log:
        log({"loss": 5})
        wait_for(lambda: any('"rows": 1' in x.read_text() for x in run.glob("trackers.json")))
        client(run).delete_run(run_id(run))
        log({"loss": 6})
    assert history(run) == [(1, 5), (2, 6)]


def test_jobs_that_start_together_share_one_experiment(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    runs = [tmp_path / name for name in "abcd"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: log_losses(run, [5]), runs))
    assert len({client(run).get_run(run_id(run)).info.experiment_id for run in runs}) == 1
    assert all(history(run) == [(1, 5)] for run in runs)


def test_wandb_gets_each_row_once_through_a_failed_start_an_outage_and_a_kill(run, monkeypatch):
    wandb = mock.Mock(__spec__=mock.Mock(origin="wandb"))
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    theirs = mock.Mock()
    wandb.init.side_effect = [TimeoutError(), theirs, theirs]
    theirs.log.side_effect = [None, BrokenPipeError(), None, None, None]
    log_losses(run, [5, 6, 7], tracker="wandb", completes=False)
    log_losses(run, [6, 7, 8], tracker="wandb", from_step=1)
    assert [call.args[0]["loss"] for call in theirs.log.mock_calls] == [5, 6, 6, 7, 8]
    assert len({call.kwargs["id"] for call in wandb.init.mock_calls}) == 1
    assert [call.kwargs["exit_code"] for call in theirs.finish.mock_calls] == [1, 0]
