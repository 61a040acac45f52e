"""Off-policy learning from rewards that are far from 1."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import pipeline
from pipeline.rewards.sizes import RewardSizes
from tests.support.rig import (
    Rig,
    checkpoint,
    interrupted,
    resume,
    same_weights,
    toy_dqn,
    toy_sac,
    toy_td3,
    train,
)

RUN = Path("run")


def paying(reward, **kwargs):
    wrapper = "gymnasium.wrappers.ClipReward"
    wrappers = f"env.wrappers=[{{_target_: {wrapper}, min_reward: {reward}, max_reward: {reward}}}]"
    return *toy_dqn("Counter", **kwargs), wrappers


def unit(run):
    return checkpoint(run, "last")["model"]["units.reward"]


@pytest.mark.parametrize(
    ("reward", "expected"), [(0, 1), (0.5, 1), (10, 1), (-500, 500), (1e-9, 1e-9)]
)
def test_only_rewards_far_from_one_are_scaled(reward, expected):
    train(RUN, *paying(reward))
    assert unit(RUN) == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_large_value_is_learnt_in_the_envs_own_units():
    options = "learner.learning_rate=0.01", "max_env_step=3000"
    train(RUN, *paying(5000, length=1), *options)
    assert pipeline.load_agent(RUN, "last").value([0.0]) == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize(("scale", "expected"), [(0.5, 2), (1, 1)])
def test_the_users_own_scale_is_left_alone(scale, expected):
    train(RUN, *paying(500), f"env.reward_scale={scale}")
    assert unit(RUN) == expected
    resume(RUN, "max_env_step=128")
    assert unit(RUN) == expected


@pytest.mark.parametrize("updates", [1, 2])
def test_a_resume_is_exact_before_and_after_the_choice(updates):
    overrides = paying(500)
    train(Path("whole"), *overrides)
    interrupted(RUN, updates, *overrides)
    resume(RUN)
    assert same_weights("whole", RUN) and unit(RUN) == 500


def test_a_warm_start_keeps_the_unit_of_its_values():
    train(Path("first"), *paying(500))
    train(RUN, *paying(700), "init_from=first/checkpoints/last.pt")
    assert unit(RUN) == 500


def test_a_warm_start_on_rewards_in_other_units_chooses_anew():
    train(Path("first"), *paying(1))
    train(RUN, *paying(20_000), "init_from=first")
    assert unit(RUN) == 20_000


def test_a_glitch_does_not_choose_the_unit():
    sizes = RewardSizes()
    sizes.add(np.array([0.002] * 99 + [-1e7]), *np.zeros((2, 100), bool))
    assert sizes.better_unit(1, is_inherited=False) == pytest.approx(0.002)


@pytest.mark.parametrize(
    "policy", [toy_dqn("Counter"), toy_sac("Drift"), toy_td3("Drift")], ids=["dqn", "sac", "td3"]
)
def test_what_the_critics_know_survives_the_discovery_of_a_large_goal(policy):
    with Rig(*policy, "learner.learning_rate=0", "learner.replay_buffer_size=500") as rig:
        rig.update(3)
        model, rollout = rig.model, rig.collector.collect()
        obs, old_unit = model.actor.normaliser(rollout.flat_obs), model.units.reward.item()
        before = model.value(obs, model.actor.initial_hidden(0)) * old_unit
        rig.learner.train(replace(rollout, reward=torch.full_like(rollout.reward, 1e5)), 96)
        assert model.units.reward > 1000 * old_unit
        assert_close(model.value(obs, model.actor.initial_hidden(0)) * model.units.reward, before)
