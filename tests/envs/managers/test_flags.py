"""Steps that `info` marks as failed, or as the end of the time."""

import numpy as np
import pytest

from pipeline.envs.managers.failures import FailureCount
from pipeline.errors import EnvError
from tests.support.rig import Rig, toy

MODES = ["base", "NextStep", "SameStep", "Disabled"]


def flagging(name, mode, **kwargs):
    if mode == "base":
        return toy(name, module="flagging_envs", **kwargs)
    return toy(name, "vector", "flagging_envs", mode=mode, **kwargs)


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_step_is_no_transition_and_a_new_episode_follows(mode):
    with Rig(*flagging("Brittle", mode)) as rig:
        rig.envs.reset()
        steps = [rig.envs.step(np.ones((4, 1), np.float32)) for _ in range(5)]
    failed = [0 if step.failed is None else step.failed.sum() for step in steps]
    assert failed == [0, 0, 4, 0, 0]
    failure = steps[2]
    assert not (failure.valid | failure.ended).any()
    assert failure.reward.tolist() == [0] * 4
    assert len(failure.final_obs["observation"]) == 0
    assert [step.obs["observation"][0, 0] for step in steps if step.valid[0]][:3] == [1, 2, 1]


@pytest.mark.parametrize("mode", MODES)
def test_training_stops_where_failures_are_common(mode):
    with Rig(*flagging("Brittle", mode)) as rig, pytest.raises(EnvError, match="12 of the last 16"):
        rig.update(3)


@pytest.mark.parametrize("mode", MODES)
def test_a_resume_across_failures_is_exact(mode):
    overrides = flagging("Brittle", mode, share=0.2)
    with Rig(*overrides) as first, Rig(*overrides) as second:
        for _ in range(3):
            first.collector.collect()
        state = first.collector.state_dict()
        assert state["envs"]["failures"]["failures"] > 0
        second.collector.load_state_dict(state, 0)
        ours, theirs = first.collector.collect(), second.collector.collect()
        assert first.envs.state_dict()["failures"] == second.envs.state_dict()["failures"]
    assert ours.obs["observation"].equal(theirs.obs["observation"])
    assert ours.valid.equal(theirs.valid)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flag", [True, False])
def test_the_old_time_limit_flag_turns_an_ending_into_a_truncation(mode, flag):
    with Rig(*flagging("HalfPorted", mode, flag=flag)) as rig:
        rig.envs.reset()
        _, last = (rig.envs.step(np.ones((4, 1), np.float32)) for _ in range(2))
    assert last.truncated.tolist() == [flag] * 4
    assert last.terminated.tolist() == [not flag] * 4
    assert last.final_obs["observation"].tolist() == [[2]] * 4


def test_rare_failures_never_add_up_to_a_stop_and_late_ones_still_do():
    count, yes, no = FailureCount(1), np.ones(1, bool), np.zeros(1, bool)
    for episode in range(2000):
        count.add(*((no, yes) if episode % 20 == 0 else (yes, no)))
    with pytest.raises(EnvError, match="10 of the last 11"):
        for _ in range(10):
            count.add(no, yes)
