import json

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pipeline
from pipeline.errors import ConfigError, EnvError, RunError
from tests.support.rig import checkpoint, metrics, same_weights, toy, train

DRIFT = toy("Drift")


def test_a_run_folder_keeps_the_contract(tmp_path):
    summary = pipeline.train([*DRIFT, "max_env_step=100", "evaluator.every_env_steps=64"])
    [run] = (tmp_path / "runs").iterdir()
    assert summary == json.loads((run / "summary.json").read_text()) | {"run_dir": str(run)}
    assert (summary["env_steps"], summary["stop_reason"]) == (128, "max_env_step")
    assert 0 < summary["train_seconds"] < summary["wall_seconds"]
    assert yaml.safe_load((run / "config.yaml").read_text())["collector"]["n_sample"] == 32
    assert "torch" in yaml.safe_load((run / "launch.yaml").read_text())["versions"]
    assert (run / "curve.png").read_bytes().startswith(b"\x89PNG")

    scores = {row["env_step"]: row["eval_return"] for row in metrics(run, "eval_return")}
    assert list(scores) == [64, 128]
    assert (summary["final_return"], summary["best_return"]) == (scores[128], max(scores.values()))
    assert checkpoint(run, "best")["env_step"] == max(scores, key=scores.get)
    assert summary["compiled"] is False
    assert checkpoint(run)["format_version"] == checkpoint(run, "best")["format_version"] == 2
    events = EventAccumulator(str(run)).Reload().Scalars("eval_return")
    assert {event.step: event.value for event in events} == pytest.approx(scores)


def test_the_stop_value_ends_a_run_at_the_first_evaluation_that_reaches_it(tmp_path):
    summary = train(tmp_path, *toy("Counter"), "env.stop_value=3", "evaluator.every_env_steps=40")
    assert (summary["env_steps"], summary["stop_reason"]) == (64, "stop_value")
    assert len(metrics(tmp_path, "eval_return")) == 1


def test_how_often_we_evaluate_does_not_change_the_weights(tmp_path):
    train(tmp_path / "rare", *DRIFT, "evaluator.every_env_steps=null")
    train(
        tmp_path / "often", *DRIFT, "evaluator.every_env_steps=null", "evaluator.every_seconds=1e-9"
    )
    assert [len(metrics(tmp_path / name, "eval_return")) for name in ("rare", "often")] == [1, 3]
    assert same_weights(tmp_path / "rare", tmp_path / "often")


def test_a_used_folder_is_refused_and_left_alone(tmp_path):
    train(tmp_path, *DRIFT)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(ConfigError, match=f"already in use.*resume={tmp_path}"):
        train(tmp_path, *DRIFT, "seed=1")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_run_that_cannot_start_leaves_no_folder(tmp_path):
    with pytest.raises(ConfigError, match="no env is registered"):
        train(tmp_path / "runs" / "first", *DRIFT, "env.id=Nothing-v0")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        (["collector.n_sample=1e11"], "collector.n_sample"),
        (["collector.n_sample=1e10", "collector.env_num=1e10"], "collector.env_num"),
        (["model.encoder_hidden_size_list=[1e6,1e6]"], "encoder_hidden_size_list"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(overrides, key, tmp_path):
    with pytest.raises(ConfigError, match=r"(GB of|not fit in) memory") as caught:
        train(tmp_path, *DRIFT, *overrides)
    assert key in str(caught.value)


def test_cuda_is_refused_where_there_is_none(tmp_path):
    with pytest.raises(ConfigError, match="device=cuda:99"):
        train(tmp_path, *DRIFT, "device=cuda:99")


def test_nan_from_an_env_stops_the_run_and_reaches_no_checkpoint(tmp_path):
    with pytest.raises(EnvError, match="NaN"):
        train(tmp_path, *toy("Faulty", how="observation", at=20))
    saved = checkpoint(tmp_path)
    assert saved["env_step"] == 64 and all(
        item.isfinite().all() for item in saved["model"].values()
    )
    assert "NaN" in (tmp_path / "error.txt").read_text()
    assert not (tmp_path / "summary.json").exists()


def test_a_diverged_update_replaces_no_checkpoint(tmp_path, monkeypatch):
    rates = iter([1, 1, 1e38])
    monkeypatch.setattr("pipeline.learners.learner.schedule_factor", lambda *_: next(rates))
    with pytest.raises(RunError, match="diverged in update 3"):
        train(tmp_path, *DRIFT, "checkpoint.every_env_steps=1")
    assert checkpoint(tmp_path)["env_step"] == 64
