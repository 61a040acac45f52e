"""A batched task goes on from a checkpoint exactly, or says what it cannot bring back."""

import io

import numpy as np
import pytest
import torch

from pipeline.artifacts.checkpoints import portable
from pipeline.envs.mujoco.containers import class_name
from tests.support import pucks
from tests.support.rig import Rig, toy


def rig_for(name):
    return Rig(*toy(name, "batched", module="pucks"))


def saved(collector):
    file = io.BytesIO()
    torch.save(portable(collector.state_dict(), "the collector"), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("name", ["Hoarder", "Sleepy", "Curriculum", "Raised"])
def test_the_next_rollouts_are_those_of_an_uninterrupted_run(name, caplog):
    with rig_for(name) as whole, rig_for(name) as resumed:
        whole.collector.collect()
        whole.envs.call("set_wrapper_attr", ("pull", 3.0))
        whole.collector.collect()
        if name == "Sleepy":
            assert (whole.envs._task.sim.tree_asleep >= 0).any()
        resumed.model.load_state_dict(whole.model.state_dict())
        resumed.collector.load_state_dict(saved(whole.collector), 64)
        for _ in range(2):
            ours, theirs = resumed.collector.collect(), whole.collector.collect()
            assert torch.equal(ours.reward, theirs.reward)
            assert torch.equal(ours.obs["observation"], theirs.obs["observation"])
    assert "replayed" not in caplog.text


def test_a_stock_task_passes_the_check_of_its_observation(caplog):
    overrides = "env=gym", "env.id=Ant-v5", "collector.env_num=2", "collector.n_sample=32"
    with Rig(*overrides, "learner.batch_size=16") as whole, Rig(config=whole.config) as resumed:
        whole.collector.collect()
        resumed.collector.load_state_dict(saved(whole.collector), 32)
        assert torch.equal(resumed.collector.collect().reward, whole.collector.collect().reward)
    assert "replayed" not in caplog.text


def test_attributes_come_back_where_no_episode_is_under_way():
    with rig_for("Curriculum") as first, rig_for("Curriculum") as second:
        first.envs.call("set_wrapper_attr", ("pull", 3.0))
        second.envs.load_state_dict(first.envs.state_dict(), under_way=False)
        second.envs.reset()
        reward = second.envs.step(np.zeros((4, 1), np.float32)).reward
    assert reward == pytest.approx([-3 * 0.02] * 4)


@pytest.mark.parametrize(
    ("name", "cause"), [("Counts", "self.ticks"), ("KeepsStateElsewhere", "elsewhere than on self")]
)
def test_state_that_is_lost_is_reported(name, cause, caplog):
    with rig_for(name) as first:
        first.collector.collect()
        state = saved(first.collector)
    pucks.ELSEWHERE.clear()
    with rig_for(name) as second:
        second.collector.load_state_dict(state, 32)
    assert cause in caplog.text


def test_a_class_without_a_module_does_not_stop_the_search_for_a_saved_one():
    class Nameless(type):
        @property
        def __module__(cls):
            raise AttributeError("__module__")

    class Extension(metaclass=Nameless):
        pass

    assert class_name(Extension).endswith("<locals>.Extension")
