"""Off-policy learning from rewards that are far from 1."""

from pathlib import Path

import pytest

import pipeline
from tests.support.rig import checkpoint, interrupted, resume, same_weights, toy_dqn, train

RUN = Path("run")


def paying(reward, **kwargs):
    wrapper = "gymnasium.wrappers.ClipReward"
    wrappers = f"env.wrappers=[{{_target_: {wrapper}, min_reward: {reward}, max_reward: {reward}}}]"
    return *toy_dqn("Counter", **kwargs), wrappers


def unit(run):
    return checkpoint(run, "last")["model"]["reward_unit"]


@pytest.mark.parametrize(("reward", "expected"), [(0, 1), (10, 1), (500, 500), (-500, 500)])
def test_only_large_rewards_are_scaled(reward, expected):
    train(RUN, *paying(reward))
    assert unit(RUN) == expected


def test_a_large_value_is_learnt_in_the_envs_own_units():
    options = "learner.learning_rate=0.01", "max_env_step=3000"
    train(RUN, *paying(5000, length=1), *options)
    assert pipeline.load_agent(RUN, "last").value([0.0]) == pytest.approx(5000, rel=0.1)


def test_the_users_own_scale_is_left_alone():
    train(RUN, *paying(500), "env.reward_scale=0.5")
    assert unit(RUN) == 2


@pytest.mark.parametrize("updates", [1, 2])
def test_a_resume_is_exact_before_and_after_the_choice(updates):
    overrides = *paying(500), "learner.save_replay=true"
    train(Path("whole"), *overrides)
    interrupted(RUN, updates, *overrides)
    resume(RUN)
    assert same_weights("whole", RUN) and unit(RUN) == 500


def test_a_warm_start_keeps_the_unit_of_its_values():
    train(Path("first"), *paying(500))
    train(RUN, *paying(700), "init_from=first/checkpoints/last.pt")
    assert unit(RUN) == 500


def test_tiny_rewards_get_a_warning_with_the_scale_to_use(capsys):
    train(RUN, *paying(0.0001))
    assert "train with env.reward_scale=10000." in capsys.readouterr().err and unit(RUN) == 1
