"""An interrupted run ends exactly as an uninterrupted one."""

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.errors import ConfigError, EnvError, PacelineError
from tests.support.rig import (
    after_update,
    by_episodes,
    checkpoint,
    interrupted,
    metrics,
    resume,
    same_weights,
    toy,
    train,
)

LONGER = [
    "env.stop_value=null",
    "max_env_step=256",
    "evaluator.every_env_steps=64",
    "checkpoint.every_env_steps=96",
]
SMALL = [line for line in toy("Drift") if not line.startswith("env")]
CASES = {
    "base": toy("Drift"),
    "subprocess": toy("Drift", "subprocess"),
    "memory and masks": [*toy("Courier"), "model=recurrent", "collector.n_sample=28"],
    "slow critic": [*toy("Drift"), "policy=a2c", "policy.target_critic_tau=0.1"],
    "episodes": [*by_episodes(toy("Counter", length=8), 4), "policy=pg"],
    "vector": toy("VectorDrift", "auto"),
    "envpool": ["env=pendulum", "env_manager=envpool", *SMALL, "env.max_episode_steps=13"],
    "batched": ["env=ant", "runner=serial", *SMALL, "env.max_episode_steps=29"],
    "box2d": ["env=bipedalwalker", "env_manager=base", *SMALL, "env.max_episode_steps=9"],
    "parallel": [
        *toy("Drift"),
        "runner=parallel",
        "evaluator.workers=1",
        "evaluator.lag_updates=2",
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("overrides", CASES.values(), ids=CASES)
def test_ctrl_c_changes_nothing(overrides, tmp_path, capsys):
    if "env=bipedalwalker" in overrides:
        pytest.importorskip("Box2D")
    whole, run = tmp_path / "whole", tmp_path / "run"
    expected = train(whole, *overrides, *LONGER)
    interrupted(run, 5, *overrides, *LONGER)
    assert not (run / "summary.json").exists()
    summary = resume(run)
    assert same_weights(whole, run) and same_weights(whole, run, "best")
    assert metrics(whole) == metrics(run)
    assert summary["best_return"] == expected["best_return"]
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("update", [2, 6], ids=["before any checkpoint", "between checkpoints"])
def test_rows_written_after_the_checkpoint_are_not_repeated(update, tmp_path):
    whole, run = tmp_path / "whole", tmp_path / "run"
    train(whole, *toy("Drift"), *LONGER)
    with after_update(update, lambda: 1 / 0), pytest.raises(ZeroDivisionError):
        train(run, *toy("Drift"), *LONGER)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"env_step": 1')
    resume(run)
    assert same_weights(whole, run) and metrics(whole) == metrics(run)
    events = EventAccumulator(str(run)).Reload().Scalars("entropy")
    assert [event.step for event in events] == list(range(32, 257, 32))


@pytest.mark.slow
def test_a_schedule_carries_on_from_the_join(tmp_path):
    overrides = *toy("Drift"), "max_env_step=3200", "learner.learning_rate=3e-4"
    train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "run", 50, *overrides)
    resume(tmp_path / "run")
    assert metrics(tmp_path / "run", "learning_rate")[50]["learning_rate"] == pytest.approx(1.5e-4)
    assert same_weights(tmp_path / "whole", tmp_path / "run")


def test_a_larger_budget_extends_a_finished_run_with_its_schedule_recomputed(tmp_path):
    train(tmp_path, *toy("Drift"), "learner.learning_rate=1e-3")
    before = metrics(tmp_path)
    assert resume(tmp_path)["env_steps"] == 96 and metrics(tmp_path) == before
    assert resume(tmp_path, "max_env_step=192")["env_steps"] == 192
    assert metrics(tmp_path, "learning_rate")[3]["learning_rate"] == pytest.approx(5e-4)
    assert "max_env_step: 192" in (tmp_path / "config.yaml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        toy("Drift", deterministic=False),
        [*toy("Counter", length=50), "env_manager.max_replay_steps=9"],
        toy("OneValid", deterministic=False),
        [*toy("OneValid", "subprocess", deterministic=False), "env_manager.max_retry=0"],
    ],
    ids=["not deterministic", "too long", "refuses old moves", "in a worker"],
)
def test_episodes_that_cannot_be_replayed_start_afresh_with_a_warning(overrides, tmp_path, capsys):
    interrupted(tmp_path, 2, *overrides)
    assert len(checkpoint(tmp_path)["training"]["collectors"][0]["envs"]["own"]["actions"]) <= 16
    assert resume(tmp_path)["env_steps"] == 96
    assert "fresh episodes" in capsys.readouterr().err


def test_a_run_that_its_env_stopped_can_go_on(tmp_path):
    with pytest.raises(EnvError, match="own words"):
        train(tmp_path / "run", *toy("Faulty", how="raise", at=20, once=tmp_path / "failed"))
    before = checkpoint(tmp_path / "run")["model"]["actor.head.output.weight"]
    assert resume(tmp_path / "run")["env_steps"] == 96
    assert not torch.equal(
        checkpoint(tmp_path / "run")["model"]["actor.head.output.weight"], before
    )


def test_an_override_that_cannot_apply_is_refused_by_name(tmp_path):
    train(tmp_path, *toy("Drift"))
    config = (tmp_path / "config.yaml").read_text()
    for override in (
        "seed=1",
        "policy=a2c",
        "learner.batch_size=3",
        "max_env_step=32",
        "+colour=red",
    ):
        with pytest.raises(ConfigError, match=override.partition("=")[0].lstrip("+")):
            resume(tmp_path, override)
    assert (tmp_path / "config.yaml").read_text() == config
    assert resume(tmp_path, "env=gym", "seed=0", "evaluator.every_env_steps=5")["env_steps"] == 96
    (tmp_path / "config.yaml").write_text(config.replace("seed: 0", "seed: 4"))
    with pytest.raises(ConfigError, match="'seed' is 4"):
        resume(tmp_path)
    with pytest.raises(ConfigError, match="not a run folder"):
        resume(tmp_path / "checkpoints")


def test_a_run_that_has_lost_its_last_checkpoint_is_left_alone(tmp_path):
    train(tmp_path, *toy("Drift"))
    (tmp_path / "checkpoints/last.pt").unlink()
    with pytest.raises(PacelineError, match="cannot be resumed"):
        resume(tmp_path, "max_env_step=32")
    assert checkpoint(tmp_path, "best")["env_step"] == 96 and len(metrics(tmp_path)) == 4


def test_a_run_whose_data_has_changed_is_refused(tmp_path):
    (tmp_path / "data.txt").write_text("first")
    train(tmp_path / "run", *toy("Reader"), f"env.data={tmp_path / 'data.txt'}")
    (tmp_path / "data.txt").write_text("second")
    with pytest.raises(ConfigError, match="its 'text' differs"):
        resume(tmp_path / "run")
