"""`init_from`, `max_wall_seconds`, `env.train_wrappers` and the checkpoint history."""

import math
from pathlib import Path

import pytest
import torch

import pipeline
from pipeline.errors import ConfigError
from tests.support.rig import (
    Rig,
    checkpoint,
    metrics,
    odd,
    resume,
    same_weights,
    toy,
    toy_dqn,
    train,
)

FIRST, SECOND = Path("first"), Path("second")


@pytest.mark.parametrize("run", [toy("Drift", centre=50), toy_dqn("Counter")])
def test_a_new_run_starts_from_anothers_weights_and_normalisers(run):
    train(FIRST, *run)
    frozen = "learner.learning_rate=0", "seed=1", "max_env_step=32"
    assert train(SECOND, *run, *frozen, "init_from=first")["env_steps"] == 32
    before, after = checkpoint(FIRST, "best")["model"], checkpoint(SECOND)["model"]
    assert all(torch.equal(before[key], after[key]) for key in before if "weight" in key)
    assert after["actor.normaliser.fields.0.moments.size"] == 96 + 32


def test_the_critic_keeps_its_units():
    train(FIRST, *toy("Drift"))
    train(SECOND, *toy("Drift"), "max_env_step=32", "init_from=first")
    [rank] = checkpoint(SECOND)["training"]["learner"]["ranks"]
    assert rank["rewards"]["return_moments"]["size"] == 96 + 32


def test_init_from_alone_takes_the_config_too():
    train(FIRST, *toy("Drift"))
    summary = pipeline.train({"init_from": FIRST, "max_env_step": 32, "hydra.run.dir": SECOND})
    assert summary["env_steps"] == 32
    assert checkpoint(SECOND)["config"]["model"]["encoder_hidden_size_list"] == [8]
    FIRST.rename("gone")
    assert resume(SECOND, "max_env_step=64")["env_steps"] == 64


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (toy("Counter"), r"shapes differ.*\(3,\).*Counter-v0 has.*\(1,\)"),
        (
            ["model.encoder_hidden_size_list=[9]"],
            r"trained with model.encoder_hidden_size_list=\[8\]",
        ),
        (["model.activation=relu"], "trained with model.activation=elu"),
        (["env.norm_obs=false"], "trained with env.norm_obs=true"),
        (["init_from=nowhere"], "there is no run folder"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_with_what_would(changes, message):
    train(FIRST, *toy("Drift"), "max_env_step=32")
    with pytest.raises(ConfigError, match=message):
        train(SECOND, *toy("Drift"), "init_from=first", *changes)
    assert not SECOND.exists()


def test_a_time_limit_ends_a_run_with_a_summary_and_can_be_raised():
    summary = train(FIRST, *toy("Drift", pause=0.01), "max_env_step=1e6", "max_wall_seconds=1")
    assert summary["stop_reason"] == "max_wall_seconds" and summary["final_return"] < 0
    steps = summary["env_steps"] + 32
    assert resume(FIRST, "max_wall_seconds=null", f"max_env_step={steps}")["env_steps"] == steps


def test_the_evaluator_does_not_get_the_training_wrappers():
    train(FIRST, *odd("Quiz"), "env.train_wrappers=[{_target_:tests.support.odd_envs.Bonus}]")
    assert all(400 <= row["train_return"] <= 404 for row in metrics(FIRST, "train_return"))
    assert metrics(FIRST, "eval_return")[0]["eval_return"] <= 4
    assert pipeline.evaluate(FIRST)["mean_return"] <= 4


def test_a_kept_checkpoint_is_the_agent_of_that_step():
    constant = *toy("Drift"), "learner.lr_schedule=constant"
    train(FIRST, *constant, "checkpoint.keep_every_env_steps=50", "max_env_step=160")
    kept = {path.stem for path in FIRST.glob("checkpoints/step_*")}
    assert kept == {"step_64", "step_128", "step_160"}
    train(SECOND, *constant, "max_env_step=64")
    (SECOND / "checkpoints/last.pt").rename(SECOND / "checkpoints/step_64.pt")
    assert same_weights(FIRST, SECOND, "step_64")
    assert pipeline.evaluate(FIRST, checkpoint="step_64", n_episode=1)["env_step"] == 64


def test_init_from_refuses_other_bounds_for_the_actions():
    train(FIRST, *toy("Drift"))
    wider = "{_target_: gymnasium.wrappers.RescaleAction, min_action: -7.0, max_action: 7.0}"
    with pytest.raises(ConfigError, match="each of its actions would mean something else"):
        train(SECOND, *toy("Drift"), f"env.wrappers=[{wider}]", "init_from=first")


@pytest.mark.parametrize("source", ["first", "first/checkpoints/best.pt"])
def test_sac_goes_on_with_its_temperature_and_inputs_and_takes_part_in_its_warm_up(source):
    sac = *toy_dqn("Drift"), "policy=sac", "learner.replay_buffer_size=500"
    train(FIRST, *sac, "model.log_sigma_init=-5", "learner.learning_rate=0.01")
    again = *sac, "model.log_sigma_init=-5", f"init_from={source}"
    train(SECOND, *again, "max_env_step=32")
    before, after = (checkpoint(run)["training"]["learner"]["policy"] for run in (FIRST, SECOND))
    assert before["log_alpha"] == after["log_alpha"] != pytest.approx(math.log(0.2))
    assert torch.equal(
        checkpoint(FIRST, "best")["model"]["actor.normaliser.fields.0.scale"],
        after["model.actor.normaliser.fields.0.scale"],
    )
    with Rig(*again) as rig:  # a new network, whose actions lie close to 0
        sizes = rig.collector.collect().action.abs().amax(dim=(0, 2))
    assert sizes[0] < 0.2 and sizes[-1] > 0.6
