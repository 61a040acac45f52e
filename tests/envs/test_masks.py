"""A mask is obeyed whenever it comes, or the run is refused."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces

import pipeline
from pipeline.envs.managers import probe
from pipeline.envs.managers.mask_survey import Survey
from pipeline.errors import ConfigError, EnvError
from pipeline.spaces.layout import Layout
from tests.support.masking_envs import GateByMethod
from tests.support.rig import Rig, metrics, odd, resume, toy, train

RUN = Path("run")


def gate(name, mode="base", **kwargs):
    if mode in ("base", "subprocess"):
        return toy(name, mode, "masking_envs", **kwargs)
    return toy(name, "vector", "masking_envs", mode=mode, **kwargs)


def returns(overrides, rollouts=3):
    with Rig(*overrides) as rig:
        return {x for _ in range(rollouts) for x in rig.collector.collect().episode_returns}


@pytest.mark.parametrize("mode", ["base", "NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("name", ["GateByMethod", "GateInInfo", "TwoGates", "DependentGate"])
def test_a_mask_that_comes_at_times_is_obeyed(name, mode):
    assert returns(gate(name, mode)) == {6}


def test_it_is_obeyed_in_workers_and_broken_where_there_is_none():
    assert returns([*gate("GateInInfo", "subprocess"), "env_manager.workers=1"]) == {6}
    assert min(returns(gate("Gate"))) < 0


def test_a_method_is_obeyed_however_late_its_first_mask_is():
    assert returns(gate("GateByMethod", after=210), rollouts=32) == {6}


@pytest.mark.parametrize("name", ["GateInInfo", "TwoGates"])
@pytest.mark.parametrize("mode", ["base", "SameStep"])
def test_a_mask_for_which_no_room_was_made_stops_the_run(name, mode):
    with pytest.raises(EnvError, match="from the first reset on"):
        returns(gate(name, mode, after=210), rollouts=32)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gate("GateAtResetOnly"), "its steps give none"),
        (odd("Cheatable", mask="[1,1]"), r"has shape \(2,\).*env.use_info_mask=false"),
    ],
)
def test_a_mask_in_info_that_cannot_be_read_is_refused(env, message):
    with pytest.raises(ConfigError, match=message):
        Rig(*env)


@pytest.mark.parametrize("mode", ["base", "SameStep"])
def test_a_truncated_episodes_last_observation_has_its_own_mask(mode):
    with Rig(*gate("GateInInfo", mode), "collector.env_num=16") as rig:
        rig.envs.reset()
        *_, last = (rig.envs.step(np.ones((16, 1), np.float32)) for _ in range(6))
    assert set(last.final_obs["action_mask"].sum(axis=1)) == {1, 3}
    assert last.obs["action_mask"].all()


def test_any_form_of_a_mask_fills_the_same_entries():
    actions = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    join = Layout.from_sample(spaces.Discrete(2), actions, np.ones(5)).mask_format.join
    assert join((None, [0, 1, 0])).tolist() == [1, 1, 0, 1, 0]
    assert join([None, ([1, 0], None)], batch=(2,)).tolist() == [[1] * 5, [1, 0, 1, 1, 1]]
    with pytest.raises(EnvError, match="depends on another choice at some steps"):
        join((None, np.ones((2, 3))))


def test_a_loaded_agent_takes_none_from_a_method_that_gives_it():
    train(RUN, *gate("GateByMethod"))
    agent, env = pipeline.load_agent(RUN), GateByMethod()
    obs, total = env.reset(seed=0)[0], 0
    for _ in range(6):
        obs, reward, *_ = env.step(agent.act(obs, env.action_masks()))
        total += reward
    assert total == 6
    with pytest.raises(EnvError, match=r"action_masks\(\)"):
        agent.act(obs)


def test_a_run_that_was_saved_without_its_mask_goes_on_with_it(capsys):
    blind = mock.patch.object(probe, "survey_masks", return_value=Survey())
    with blind, mock.patch.object(GateByMethod, "action_masks", return_value=None):
        train(RUN, *gate("GateByMethod"))
    assert pipeline.evaluate(RUN, n_episode=4)["mean_return"] == 6
    resume(RUN, "max_env_step=192")
    assert metrics(RUN, "train_return")[-1]["train_return"] == 6
    assert "fresh episodes" not in capsys.readouterr().err
