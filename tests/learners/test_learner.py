from unittest import mock

import pytest
import torch

from pipeline.models.compute import bfloat16_allowed
from tests.support.rig import Rig, toy, toy_dqn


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


def test_the_learner_uses_its_own_threads_and_gives_them_back():
    seen = []
    with Rig(*toy("Drift"), "learner.threads=2") as rig:
        rig.learner.policy.after_step = lambda: seen.append(torch.get_num_threads())
        rig.update()
    assert (set(seen), torch.get_num_threads()) == ({2}, 1)


@pytest.mark.parametrize("wanted", [True, False])
def test_a_replays_learner_allows_bfloat16_only_if_asked(wanted):
    spy = mock.patch("pipeline.learners.replay.bfloat16_allowed", wraps=bfloat16_allowed)
    with Rig(*toy_dqn("Counter"), f"learner.bfloat16={wanted}") as rig, spy as allowed:
        rig.update()
    allowed.assert_called_once_with(wanted)


@pytest.mark.parametrize("wanted", [True, False])
def test_the_update_is_compiled_only_if_asked(wanted):
    with Rig(*toy("Counter"), f"learner.compile={wanted}") as rig:
        rig.update()
    assert rig.learner.is_compiled == wanted
