"""Envs on which no new run starts, though a stored one goes on."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces

import pipeline
from pipeline.envs.managers import probe
from pipeline.errors import ConfigError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.bounds import objections_to_bounds, require_two_bounds
from tests.support.rig import Rig, odd, resume, toy, train

FAR = "env.wrappers=[{_target_:gymnasium.wrappers.RescaleAction,min_action:-1e9,max_action:1e9}]"


def box(low, high):
    return spaces.Box(np.float32(low), np.float32(high))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (box([0, 3], [0, 3]), "No action can vary"),
        (spaces.Tuple([box([0], [0]), spaces.Discrete(1)]), "No action can vary"),
        (box([-1, -1e12], [1, 1e12]), "are -1e+12 and 1e+12"),
        (spaces.Dict(a=spaces.Discrete(2), b=box([0], [1e9])), "action['b'] are 0 and 1e+09"),
    ],
)
def test_empty_and_absurd_bounds_are_named(space, message):
    [objection] = objections_to_bounds(ActionCodec(space))
    assert message in objection


@pytest.mark.parametrize(
    "space",
    [
        box([0, -1], [0, 1]),
        spaces.Tuple([box([0], [0]), spaces.Discrete(2)]),
        box([0, 1e9], [1e6, 3e9]),
        box([-np.inf, 0, -3e38], [np.inf, np.inf, 3e38]),
    ],
)
def test_other_bounds_are_taken(space):
    assert not list(objections_to_bounds(ActionCodec(space)))


def test_an_algorithm_can_ask_for_two_bounds():
    require_two_bounds(ActionCodec(box([0, 0], [0, 5])), "policy=sac")
    with pytest.raises(ConfigError, match="policy=sac needs two finite bounds"):
        require_two_bounds(ActionCodec(box([0, 0], [5, np.inf])), "policy=sac")


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ([*toy("Drift"), "env.id=Pendulum-v1", FAR], "spread over all of that"),
        (odd("Briefed"), r"observation\['extra'\] is not in the observation space"),
        (
            [*odd("Quiz"), "env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}]"],
            "NormalizeObservation are not saved with the agent",
        ),
        (
            [*odd("Quiz"), "env.train_wrappers=[{_target_:gymnasium.wrappers.NormalizeReward}]"],
            "set env.norm_reward=true",
        ),
    ],
)
def test_no_run_starts(env, message):
    with pytest.raises(ConfigError, match=message):
        Rig(*env)


def test_a_run_that_was_stored_all_the_same_is_evaluated_and_resumed(capsys):
    with mock.patch.object(probe, "objections_to_keys", return_value=()):
        train(Path("run"), *odd("Briefed"))
    assert len(pipeline.evaluate("run", n_episode=2)["returns"]) == 2
    assert resume("run", "max_env_step=128")["env_steps"] == 128
    assert capsys.readouterr().err.count("is not in the observation space") == 2
