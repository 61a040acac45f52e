import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pipeline.learners.optimiser import FlatAdam, clip_gradient
from tests.support.rig import Rig, toy


@pytest.mark.parametrize("kind", ["none", "clip_norm", "clip_value"])
def test_flat_adam_equals_torchs_adam_and_clipping(kind):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    theirs, inputs = copy.deepcopy(ours), torch.randn(20, 8, 3)
    flat, plain = FlatAdam(ours.parameters()), torch.optim.Adam(theirs.parameters(), 0.01)
    for batch in inputs:
        gradient = flat.gradient(ours(batch).square().sum())
        clip_gradient(gradient, kind, 0.1)
        flat.step(gradient, 0.01)
        plain.zero_grad()
        theirs(batch).square().sum().backward()
        if kind != "none":
            clip = nn.utils.clip_grad_norm_ if kind == "clip_norm" else nn.utils.clip_grad_value_
            clip(theirs.parameters(), 0.1)
        plain.step()
    assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("n_sample", "batch_size"), [(65, 64), (3, 1), (1, 64)])
def test_odd_sizes_and_equal_advantages_leave_finite_weights(n_sample, batch_size):
    sizes = (
        "collector.env_num=1",
        f"collector.n_sample={n_sample}",
        f"learner.batch_size={batch_size}",
    )
    with Rig(*toy("Counter", length=1), *sizes) as rig:
        assert rig.update(3)["minibatches"] == 2 * -(-n_sample // batch_size)
    assert rig.weights().isfinite().all()


def test_one_env_with_an_action_of_size_one():
    with Rig("env=pendulum", "collector.env_num=1", "collector.n_sample=16") as rig:
        rig.update()
    assert (rig.rollout.action.shape, rig.rollout.log_prob.shape) == ((16, 1, 1), (16, 1))


def test_the_kl_limit_ends_an_update_early():
    with Rig(*toy("Drift"), "learner.learning_rate=0.1", "learner.target_kl=1e-4") as rig:
        assert rig.update()["minibatches"] == 2  # the first is learnt from, and the second stops it


def test_reward_normalisation_divides_by_the_deviation_of_the_discounted_return():
    overrides = "policy.discount_factor=0.5", "env.reward_scale=2"
    with Rig(*toy("Counter", length=2), *overrides) as rig:
        rig.update()
    assert rig.model.reward_unit == 0.25 / 2  # those returns are 1 and 1.5


def test_the_learner_uses_its_own_threads_and_gives_them_back():
    seen = []
    with Rig(*toy("Drift"), "learner.threads=2") as rig:
        rig.learner.policy.after_step = lambda: seen.append(torch.get_num_threads())
        rig.update()
    assert (set(seen), torch.get_num_threads()) == ({2}, 1)
