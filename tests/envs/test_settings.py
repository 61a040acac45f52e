"""Other processes make the env as this one would, after what a program has changed."""

import contextlib
import functools
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import cartpole

from pipeline.envs.factory import env_factories
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError
from pipeline.system.processes import Child
from tests.support import tunable_env
from tests.support.rig import make_config, toy
from tests.support.tunable_env import Tunable

gym.register("Tunable-v0", "tests.support.tunable_env:Tunable")


def workers():
    config = make_config(*toy("Drift", "subprocess"), "env.id=Tunable-v0", "env_manager.workers=1")
    return contextlib.closing(env_factories(config)[0].build(range(2)))


def test_settings_and_patches_reach_the_workers_but_a_flag_of_the_process_does_not(monkeypatch):
    pay = Tunable.pay

    @functools.wraps(pay)
    def paying_more(self, action):
        return pay(self, action) + 50_000

    monkeypatch.setattr(tunable_env, "ONES", 1)
    monkeypatch.setitem(tunable_env.TABLE, "tens", 2)
    monkeypatch.setattr(Tunable, "hundreds", 3)
    monkeypatch.setattr(Tunable.__init__, "__defaults__", (4,))
    monkeypatch.setattr(Tunable, "pay", paying_more)
    monkeypatch.setattr(tunable_env, "started", True)
    monkeypatch.setattr(tunable_env.GOLD, "worth", 5)
    monkeypatch.setattr(tunable_env, "FAVOURITE", tunable_env.TIN)
    with workers() as envs:
        assert envs.call("has_own_label", ())[0] == [True, True]
        assert envs.call("coins", ())[0] == [("gold", 5, "tin")] * 2
        envs.reset()
        assert envs.step(np.zeros((2, 1), np.float32)).reward.tolist() == [54_321] * 2
        assert envs.call("has_started_here", ())[0] == [True, False]


def test_a_change_to_a_library_and_large_data_reach_a_grandchild(monkeypatch):
    monkeypatch.setattr(cartpole.CartPoleEnv, "step", lambda self, action: "patched")
    monkeypatch.setattr(tunable_env, "CLIENT", np.arange(10**6))
    source = EnvSource.from_config(make_config("env=cartpole").env)

    class Reader:
        def read(self):
            from tests.support import tunable_env

            return source.make().unwrapped.step(0), tunable_env.CLIENT[-1]

    class Parent:
        def read(self):
            with contextlib.closing(Child("A grandchild", Reader)) as child:
                child.receive()
                return child.call("read")

    with contextlib.closing(Child("A child", Parent)) as child:
        child.receive()
        assert child.call("read") == ("patched", 999_999)


def test_a_setting_that_cannot_travel_is_refused(monkeypatch):
    monkeypatch.setattr(tunable_env, "CLIENT", threading.Lock())
    with pytest.raises(ConfigError, match=r"tunable_env.CLIENT to a lock.*env_manager=base"):
        workers()
