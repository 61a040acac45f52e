import math

import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from torch.testing import assert_close

from pipeline.rl.data import Minibatch, Targets
from tests.support.rig import Rig, toy

RAW = ["env.norm_obs=false", "env.norm_reward=false", "policy.value_norm=false"]


def training_rollout(rig):
    return rig.learner._prepared_rollout(rig.collector.collect())


def test_loss_and_gradient_equal_stable_baselines3s_on_the_same_batch():
    options = {"n_steps": 64, "batch_size": 64, "n_epochs": 1, "ent_coef": 0.01, "vf_coef": 0.25}
    peer = sb3.PPO("MlpPolicy", "Pendulum-v1", max_grad_norm=1e9, seed=0, **options)
    peer.learn(64)
    for parameter in peer.policy.parameters():  # far enough from the rollout for clipping to act
        parameter.data += 0.05 * torch.randn_like(parameter)
    theirs = sb3.PPO("MlpPolicy", "Pendulum-v1").policy
    theirs.load_state_dict(peer.policy.state_dict())
    data = next(peer.rollout_buffer.get())
    peer.set_logger(Logger(None, []))
    peer.train()

    network = ["model.encoder_hidden_size_list=[64,64]", "model.activation=tanh"]
    weights = ["policy.entropy_weight=0.01", "policy.value_weight=0.5"]  # ours is of half the error
    with Rig("env=pendulum", *network, *weights, "model.critic_layer_norm=false") as rig:
        model = rig.model
    pairs = [
        (model.actor.backbone, theirs.mlp_extractor.policy_net),
        (model.critic.backbone, theirs.mlp_extractor.value_net),
        (model.actor.head.output, theirs.action_net),
        (model.critic.layers, theirs.value_net),
    ]
    for ours, source in pairs:
        for target, value in zip(ours.parameters(), source.parameters(), strict=True):
            target.data.copy_(value)
    model.actor.head.log_sigma.data.copy_(theirs.log_std)
    fields = data.actions, data.old_log_prob, data.advantages, data.returns, data.old_values
    loss, stats = rig.learner.policy.loss(
        Minibatch({"observation": data.observations}, None, *fields)
    )
    loss.backward()

    logged = peer.logger.name_to_value
    assert 0 < logged["train/clip_fraction"] < 1
    assert loss.item() == pytest.approx(logged["train/loss"], rel=1e-5)
    assert stats["policy_loss"].item() == pytest.approx(
        logged["train/policy_gradient_loss"], abs=1e-6
    )
    assert stats["clip_fraction"].item() == logged["train/clip_fraction"]
    assert_close(model.actor.head.output.weight.grad, peer.policy.action_net.weight.grad)
    assert_close(model.actor.head.log_sigma.grad, peer.policy.log_std.grad)


@pytest.mark.parametrize("n_sample", [2, 3], ids=["on the last row", "in mid-rollout"])
@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1), ("both", 1)])
def test_only_a_time_limit_bootstraps_and_from_the_true_final_observation(ending, target, n_sample):
    sizes = "collector.env_num=1", f"collector.n_sample={n_sample}"
    with Rig(
        *toy("Counter", length=2, ending=ending), *RAW, *sizes, "policy.discount_factor=0.9"
    ) as rig:
        # V(reset) = -5 and V(final) = 10.
        rig.model.value = lambda obs, hidden: 7.5 * obs["observation"][:, 0] - 5
        returns = rig.learner.policy.targets(training_rollout(rig)).returns
    assert returns[1, 0].item() == pytest.approx(target)


@pytest.mark.parametrize(
    "overrides",
    [
        toy("Drift"),
        [*toy("Drift"), "model=recurrent", "model.unroll_len=3"],
        [*toy("Drift"), "model=recurrent", "model.rnn_type=lstm", "model.share_encoder=false"],
        toy("OneValid", size=9, valid=4),
        [*toy("OneValid", size=9, valid=4, method=True), "model=recurrent"],
        [*toy("VectorDrift", "auto"), "model=recurrent"],
        [*toy("Courier"), "model=recurrent"],
    ],
)
def test_with_a_rate_of_zero_every_ratio_is_one(overrides):
    with Rig(*overrides, "learner.learning_rate=0", "policy.clip_ratio=1e-5") as rig:
        rig.model.actor.head.output.weight.data *= (
            100  # or the policy would hardly notice its inputs
        )
        assert [rig.update()["clip_fraction"] for _ in range(4)] == [0] * 4


def test_value_norm_scales_the_critics_targets_and_leaves_advantages_raw():
    with Rig(
        *toy("Counter", length=2),
        *RAW,
        "policy.value_norm=true",
        "policy.discount_factor=1",
        "policy.gae_lambda=1",
    ) as rig:
        rig.model.value = lambda obs, hidden: torch.zeros(len(hidden))
        targets = rig.learner.policy.targets(training_rollout(rig))
    # Returns of 2 and 1 have a deviation of 0.5. No mean is taken off.
    assert targets.advantage[:2, 0].tolist() == [2, 1]
    assert targets.returns[:2, 0].tolist() == [4, 2]


def test_the_slow_critic_follows_by_tau():
    one_step = "learner.epoch_per_collect=1", "learner.batch_size=32"
    with Rig(*toy("Drift"), *one_step, "policy.target_critic_tau=0.25") as rig:
        before = rig.model.critic.layers[0].weight.clone()
        rig.update()
    slow = rig.learner.policy.estimator.target.network.critic.layers[0].weight
    assert_close(
        slow - before, 0.25 * (rig.model.critic.layers[0].weight - before), atol=1e-7, rtol=1e-3
    )


@pytest.mark.parametrize("decoupled", [True, False])
def test_an_old_rollout_is_clipped_around_the_present_policy_only_when_decoupled(decoupled):
    options = "runner=parallel", "learner.learning_rate=0", "policy.adv_norm=false"
    with Rig(*toy("Drift"), *options, f"policy.decoupled_clip={decoupled}") as rig:
        rollout, ones = rig.collector.collect(), torch.ones(8, 4)
    rollout.log_prob.sub_(math.log(2))  # every action has since become twice as likely
    rig.learner.policy.targets = lambda _: Targets(ones, ones, ones)
    stats = rig.learner.train(rollout, 0)
    expected = (-2, 0) if decoupled else (-1.2, 1)
    assert (stats["policy_loss"], stats["clip_fraction"]) == pytest.approx(expected)


def test_returns_follow_the_discount_ramp():
    ramp = "policy.discount_ramp_start=0.5", "policy.discount_ramp_env_steps=100"
    ends = "policy.discount_factor=0.875", "policy.gae_lambda=1"
    with Rig(*toy("Counter", length=2), *RAW, *ramp, *ends) as rig:
        rig.model.value = lambda obs, hidden: torch.zeros(len(hidden))
        policy, rollout = rig.learner.policy, training_rollout(rig)
    for env_steps, discount in (0, 0.5), (50, 0.75), (100, 0.875), (999, 0.875):
        policy.before_update(env_steps)
        assert policy.targets(rollout).returns[0, 0] == pytest.approx(1 + discount)
