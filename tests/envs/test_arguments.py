"""Each copy of an env has arguments of its own."""

import functools
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import yaml

from pipeline.envs.arguments import own_copy
from pipeline.envs.source import EnvSource
from tests.support.odd_envs import Quiz, registered
from tests.support.rig import make_config, metrics, toy, train


@registered
class Taking(Quiz):
    def __init__(self, options):
        self.wage = options["terms"].pop("wage", 0)

    def pay(self, action):
        return self.wage


class Tipping(gym.RewardWrapper):
    def __init__(self, env, tips):
        super().__init__(env)
        self.tip = tips.pop()

    def reward(self, reward):
        return reward + self.tip


def test_arguments_from_the_config_reach_every_copy_and_are_stored_whole():
    summary = train(
        Path("run"),
        *toy("Drift"),
        f"env.id={__name__}:Taking-v0",
        "+env.kwargs.options={terms:{wage:2}}",
        "+env.eval_kwargs.options={terms:{wage:5}}",
        f"env.wrappers=[{{_target_:{__name__}.Tipping,tips:[1]}}]",
    )
    assert {row["train_return"] for row in metrics("run", "train_return")} == {12}
    assert summary["final_return"] == 24
    stored = yaml.safe_load(Path("run/config.yaml").read_text())["env"]
    assert stored["kwargs"] == {"options": {"terms": {"wage": 2}}}
    assert stored["wrappers"][0]["tips"] == [1]


@pytest.mark.parametrize("how", ["partial", "closure", "registered partial"])
def test_arguments_from_python_reach_every_copy(how):
    options = {"terms": {"wage": 3}}
    make = (lambda: Taking(options)) if how == "closure" else functools.partial(Taking, options)
    env_id = "'<make>'"
    if how == "registered partial":
        gym.register(env_id := "TakingPartial-v0", entry_point=make)
    source = EnvSource.from_config(make_config("env=gym", f"env.id={env_id}").env, make_env=make)
    assert [source.make().unwrapped.wage for _ in range(3)] == [3, 3, 3]
    assert options == {"terms": {"wage": 3}}


def test_only_what_cannot_be_copied_or_changed_is_shared():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    given = {"lock": threading.Lock(), "frozen": frozen, "lists": [np.zeros(3)]}
    own = own_copy(given)
    assert own["lock"] is given["lock"] and own["frozen"] is frozen
    assert own["lists"][0] is not given["lists"][0]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_is_shared_until_it_is_written_to(order):
    given = np.zeros((2048, 1024), order=order)
    given[3, 5] = 1
    first, second = own_copy(given), own_copy(given)
    first[3, 5] += 1
    given[3, 5] = 9
    assert [copy[3, 5] for copy in (first, second, own_copy(given))] == [2, 1, 9]
    assert type(first) is np.ndarray and not first.flags.owndata
