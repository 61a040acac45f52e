"""New envs get what `call_envs` did to the old ones, and nothing else of it."""

import collections
import itertools
import json
import signal
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import pipeline
from pipeline.envs.calls.changes import apply
from pipeline.envs.calls.files import existing_files_protected
from pipeline.envs.calls.values import decode, encode
from pipeline.envs.calls.watch import watched
from pipeline.errors import EnvError, Interrupted, RunError
from pipeline.migrations.envs import _call_log
from tests.support.flagging_envs import register
from tests.support.rig import Rig, toy, train

SETTINGS = {"wind": 0}


class Weather:
    def __init__(self):
        self.rain = 0

    def worsen(self):
        self.rain += 2


@register
class Course(gym.Env):
    """Shows its level, what its simulator has counted, and the first of its table."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Discrete(2)
    level = 0

    def __init__(self, length=5):
        self.length, self.log, self.table = length, [], np.zeros(4)
        self.weather, self.simulator, self.turns = Weather(), itertools.count(1), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.height = 0, 0.0
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.log.append(int(action))
        self.steps += 1
        self.height += self.level + self.turns + np.random.random()
        obs = np.float32([self.height, self.turns, self.table[0]])
        return obs, 1.0, self.steps == self.length, False, {}

    def harder(self):
        self.level += np.random.random()

    def storm(self):
        self.weather.worsen()
        self.table[1:3] = 7

    def set_table(self, table):
        self.table = table

    def flush(self, path):
        torch.save(self.log, f"{path}.pt")
        Path(path).write_text(json.dumps(self.log))
        self.log.clear()

    def turn(self, path):
        self.turns = next(self.simulator)
        with Path(path).open("a") as file:
            file.write("turned\n")

    def set_wind(self):
        SETTINGS["wind"] += 1

    def set_for_all(self):
        type(self).shared = 1


def course(manager="base", **kwargs):
    return [*toy("Course", manager, **kwargs), f"env.id={__name__}:Course-v0"]


def changes_by(env, name, *args):
    return watched(env, name, args, lambda: env.get_wrapper_attr(name)(*args))[1]


def test_changes_are_found_in_wrappers_parts_and_arrays():
    old, new = (gym.wrappers.TimeLimit(Course(), 5) for _ in range(2))
    table = new.unwrapped.table
    apply(new, changes_by(old, "storm"))
    apply(new, changes_by(old, "set_wrapper_attr", "_max_episode_steps", 9))
    assert (new.unwrapped.weather.rain, new._max_episode_steps) == (2, 9)
    assert table.tolist() == [0, 7, 7, 0]


def test_new_weights_for_a_network_are_a_change_and_no_call_to_repeat():
    class Duel(Course):
        def __init__(self):
            self.rival = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))

        def set_rival(self, weights):
            self.rival.load_state_dict(weights)
            self.rival.eval()

    old, new = Duel(), Duel()
    weight = new.rival[0].weight
    sevens = {name: torch.full_like(item, 7) for name, item in old.rival.state_dict().items()}
    apply(new, changes_by(old, "set_rival", sevens))
    assert weight.tolist() == [[7, 7], [7, 7]]
    assert new.rival[1].running_mean.tolist() == [7, 7] and not new.rival[1].training


@pytest.mark.parametrize("call", [("turn", "file"), ("set_wind",), ("set_for_all",)])
def test_a_call_that_reaches_further_is_known_for_one(call):
    assert changes_by(Course(), *call) is None


def test_values_come_back_in_their_own_types():
    values = [
        {1: (np.float32(0.1), None), "a": {2.5}},
        collections.deque([b"\n"], maxlen=3),
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        np.zeros((0, 2)),
        Path("a"),
        torch.ones(2),
        float("inf"),
    ]
    assert repr(decode(encode(values))) == repr(values)


MANAGERS = {
    "base": course(length=13),
    "subprocess": [*course("subprocess", length=13), "env_manager.workers=2"],
    "vector": course("vector", length=13, mode="SameStep"),
}


@pytest.mark.slow
@pytest.mark.parametrize("manager", MANAGERS)
def test_a_resume_is_exact_and_leaves_the_files_alone(manager):
    with Rig(*MANAGERS[manager]) as old, Rig(*MANAGERS[manager]) as new:
        for update in range(4):
            old.collector.collect()
            old.envs.call("harder", ())
            old.envs.call("flush", (f"log{update}",))
            old.envs.call("turn", ("turns",))
        files = {path: path.read_bytes() for path in Path().iterdir()}
        new.collector.load_state_dict(old.collector.state_dict(), 0)
        assert {path: path.read_bytes() for path in Path().iterdir()} == files
        ours, theirs = old.collector.collect(), new.collector.collect()
        assert old.envs.call("log", ())[0] == new.envs.call("log", ())[0]
    assert ours.obs["observation"].equal(theirs.obs["observation"])


def test_the_calls_of_a_first_release_are_made_again_with_their_files_protected():
    with Rig(*course()) as old, Rig(*course()) as new:
        old.collector.collect()
        old.envs.call("flush", ("log",))
        state = old.collector.state_dict()
        state["envs"]["calls"] = _call_log([(9, "storm", ()), (0, "flush", ("log",))])
        new.collector.load_state_dict(state, 0)
        assert new.envs.call("table", ())[0][0].tolist() == [0, 7, 7, 0]
    assert len(json.loads(Path("log").read_text())) == len(torch.load("log.pt")) == 8


def test_files_are_protected_from_moves_and_one_left_open_is_appended_to():
    for name in ("kept", "log"):
        Path(name).write_text("old")
    with existing_files_protected():
        Path("scratch").write_text("new")
        assert Path("scratch").read_text() == "new"
        Path("scratch").replace("kept")
        Path("kept").unlink()
        log = Path("log").open("w")  # noqa: SIM115
        log.write(" header")
    with log:
        log.write(" row")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "kept": "old",
        "log": "old row",
    }


@pytest.mark.parametrize(("length", "most_tables"), [(5, 1), (1000, 17)])
def test_many_large_calls_take_little_room(length, most_tables):
    with Rig(*course(length=length)) as old, Rig(*course(length=length)) as new:
        for update in range(30):
            old.collector.collect()
            old.envs.call("set_table", (np.full(2**17, float(update)),))
        old.collector.collect()
        state = old.collector.state_dict()
        new.collector.load_state_dict(state, 0)
        assert [table[0] for table in new.envs.call("table", ())[0]] == [29] * 4
    assert len(state["envs"]["calls"]) // 2**20 <= most_tables


def test_an_attribute_of_a_vector_env_is_set_read_and_restored():
    overrides = "env=cartpole", "env_manager=vector", "collector.env_num=2"
    with Rig(*overrides) as old, Rig(*overrides) as new:
        old.envs.call("set_wrapper_attr", ("gravity", 20.0))
        new.collector.load_state_dict(old.collector.state_dict(), 0)
        assert new.envs.call("get_wrapper_attr", ("gravity",))[0] == [20, 20]
        with pytest.raises(EnvError, match="no attribute 'gravty'"):
            old.envs.call("set_wrapper_attr", ("gravty", 20.0))


class Forecast(pipeline.Callback):
    def __init__(self, at_start=False):
        self.at_start = at_start

    def on_start(self, run):
        if self.at_start:
            run.call_envs("set_wrapper_attr", "weather", types.SimpleNamespace(rain=3))

    def on_update(self, run, metrics):
        run.call_envs("set_wrapper_attr", "weather", types.SimpleNamespace(rain=3))
        if run.env_steps == 32:
            signal.raise_signal(signal.SIGINT)


def test_a_resume_asks_for_a_call_that_no_checkpoint_can_hold(capsys):
    with pytest.raises(Interrupted):
        train(Path("run"), *course(), callbacks=[Forecast()])
    assert capsys.readouterr().err.count("No checkpoint can hold") == 1
    with pytest.raises(RunError, match=r"'weather'\) did to the envs.*on_start"):
        pipeline.train(["resume=run"], callbacks=[Forecast()])
    assert pipeline.train(["resume=run"], callbacks=[Forecast(at_start=True)])["env_steps"] == 96
