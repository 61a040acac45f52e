"""Every option changes what is learnt."""

import functools

import pytest
import torch

from pipeline.system.validation import dotted, to_plain
from tests.support.rig import Rig, by_episodes, make_config, toy

BASE = [*toy("Drift"), "learner.learning_rate=0.02", "learner.epoch_per_collect=4"]
CHANGES = {
    "ppo": [
        "policy.discount_factor=0.5",
        "policy.gae_lambda=0.5",
        "policy.discount_ramp_env_steps=1000",
        "policy.clip_ratio=0.05",
        "policy.dual_clip=1.01",
        "policy.value_clip=true",
        "policy.value_weight=5",
        "policy.entropy_weight=0.5",
        "policy.adv_norm=false",
        "policy.value_norm=false",
        "policy.recompute_adv=false",
        "policy.target_critic_tau=0.01",
        "learner.epoch_per_collect=1",
        "learner.batch_size=8",
        "learner.learning_rate=0.01",
        "learner.lr_schedule=constant",
        "learner.lr_schedule=cosine",
        "learner.lr_decay_env_steps=40",
        "learner.min_lr_lambda=0.5",
        "learner.grad_clip_type=none",
        "learner.grad_clip_type=clip_value",
        "learner.grad_clip_value=2",
        "learner.target_kl=1e-4",
        "env.norm_obs=false",
        "env.norm_obs_epsilon=1",
        "env.norm_reward=false",
        "env.reward_scale=0.1",
        "env.max_episode_steps=3",
        "model.activation=tanh",
        "model.log_sigma_init=-2",
        "model.critic_layer_norm=false",
    ],
    "a2c": [
        "policy.discount_factor=0.5",
        "policy.gae_lambda=0.5",
        "policy.value_weight=5",
        "policy.entropy_weight=0.5",
        "policy.adv_norm=false",
        "policy.value_norm=false",
        "policy.target_critic_tau=0.01",
    ],
    "pg": [
        "policy.discount_factor=0.5",
        "policy.entropy_weight=0.5",
        "policy.baseline=false",
        "policy.adv_norm=false",
    ],
}


@functools.cache
def actor_after_training(policy, *changes):
    base = by_episodes(BASE, 4) if policy == "pg" else BASE
    with Rig(*base, f"policy={policy}", *changes) as rig:
        rig.update(3)
    return rig.model.head.output.weight


@pytest.mark.parametrize(
    ("policy", "change"), [(policy, change) for policy in CHANGES for change in CHANGES[policy]]
)
def test_the_option_changes_the_actor(policy, change):
    difference = actor_after_training(policy, change) - actor_after_training(policy)
    assert difference.abs().max() > 1e-4


def test_without_a_change_nothing_differs():
    assert torch.equal(actor_after_training("ppo", "seed=0"), actor_after_training("ppo"))


@pytest.mark.parametrize("policy", CHANGES)
def test_no_option_is_left_out_above(policy):
    keys = dotted(to_plain(make_config(f"policy={policy}")))
    sections = ("policy.", "learner.") if policy == "ppo" else "policy."
    untested = {key for key in keys if key.startswith(sections)}
    untested -= {change.partition("=")[0] for change in CHANGES[policy]}
    assert untested <= {
        "policy.type",
        "learner.type",
        "learner.threads",
        "policy.decoupled_clip",
        "policy.discount_ramp_start",
    }  # tested elsewhere
