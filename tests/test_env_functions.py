"""An env function is known by the env that it makes."""

import functools
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

import pipeline
from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.runs import find_runs
from pipeline.config.yaml_files import dump_yaml, read_yaml
from pipeline.envs.factory import env_factories
from pipeline.envs.identity.description import describe, differences
from pipeline.errors import ConfigError
from tests.support.rig import make_config, toy, train
from tests.support.scored_envs import Blank, Toll

SMALL = [line for line in toy("") if not line.startswith("env.id")] + ["loggers=[]"]


class Renamed(Toll):
    pass


class Unseeded(Toll):
    def outcome(self, action):
        return np.random.default_rng().random(), False, False, {}


class Sealed:
    def __getattr__(self, name):
        raise RuntimeError("not connected")


def paying(prize):
    class Toll(Blank):
        def outcome(self, action):
            return prize, False, False, {}

    return Toll


def late_bonus(bonus):
    return lambda: TransformReward(Toll(), lambda reward: bonus if reward < 0 else reward)


@functools.cache
def factory():
    return env_factories(make_config(*toy("Laps", module="scored_envs")))[0]


def changes(first, second):
    return differences(describe(first, factory()), describe(second, factory()))


def begin(folder, env, *overrides):
    return pipeline.train([*SMALL, f"hydra.run.dir={folder}", *overrides], env=env)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (Toll, functools.partial(Toll, 6), "Toll.fine was 5 and is 6"),
        (Toll, Renamed, "class was Toll and is Renamed"),
        (Toll, lambda: TimeLimit(Toll(), 20), "max_episode_steps was None and is 20"),
        (Toll, late_bonus(1), "wrappers was None and is TransformReward"),
        (late_bonus(1), late_bonus(2), "TransformReward.func.bonus was 1 and is 2"),
        (paying(1), paying(2), "the same seed and actions give other rewards"),
        (lambda: Toll(map="a"), lambda: Toll(map="b"), "Toll.map has changed"),
        (lambda: Toll(x=np.ones(9)), lambda: Toll(x=np.zeros(9)), "Toll.x has changed"),
        (lambda: Toll(x={"y": 1}), lambda: Toll(x={"y": 2}), "Toll.x.y was 1 and is 2"),
        (lambda: Toll(x={7: 1}), lambda: Toll(x={7: 2}), "Toll.x has changed"),
        (lambda: Toll(x=Sealed(), y=1), lambda: Toll(x=Sealed(), y=2), "Toll.y was 1 and is 2"),
    ],
)
def test_a_difference_is_named(first, second, words):
    assert words in changes(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Toll, lambda: RecordEpisodeStatistics(Toll(fine=5.0, note="new"))),
        (Unseeded, Unseeded),
        (lambda: Toll(out=Path("a"), seed=1), lambda: Toll(out=Path("b"), seed=2)),
        (lambda: Toll(api_key="old"), lambda: Toll(api_key="new")),
        (lambda: Toll(born=int(time.time()), owner=os.getpid()), lambda: Toll(born=1, owner=1)),
        (lambda: Toll(tag=os.urandom(8)), lambda: Toll(tag=os.urandom(8))),
        (lambda: Toll(began=1e6 + time.monotonic()), lambda: Toll(began=2e6 + time.monotonic())),
        (lambda: Toll(label=time.strftime("trial %Y-%m-%d")), lambda: Toll(label="another day")),
        (lambda: Toll(job=threading.Thread(name="a")), lambda: Toll(job=threading.Thread())),
    ],
)
def test_what_does_not_change_the_task_is_no_difference(first, second):
    assert changes(first, second) == ""


def test_what_a_class_has_counted_is_no_difference():
    class Counting(Toll):
        games = 0
        scores = [0]  # noqa: RUF012

        def finish(self):
            Counting.games += 1
            self.scores.append(1)

    before = describe(Counting, factory())
    Counting().finish()
    assert differences(before, describe(Counting, factory())) == ""


def test_a_resume_needs_the_same_env_and_evaluate_tells_of_another():
    secrets = {"login": "hunter2hunter2", "account": 31415926, "keys": {"sk_9f8e7d6c": 1}}
    begin("run", functools.partial(Toll, **secrets))
    stored = b"".join(path.read_bytes() for path in Path("run").rglob("*.*"))
    assert not [text for text in (b"hunter2", b"31415926", b"sk_9f8e") if text in stored]
    assert pipeline.evaluate("run", env=lambda: Toll(**secrets))["env_changes"] is None
    assert "fine was 5 and is 9" in pipeline.evaluate("run", env=lambda: Toll(9))["env_changes"]
    with pytest.raises(ConfigError, match=r"fine was 5 and is 9.*init_from.*env_function"):
        pipeline.train({"resume": "run", "max_env_step": 128}, env=lambda: Toll(9))
    assert Path("run/summary.json").exists()


def test_a_resume_takes_a_rewritten_function_and_any_once_the_description_is_deleted():
    begin("run", Toll)
    assert pipeline.train({"resume": "run", "max_env_step": 128}, env=lambda: Toll(5))
    record = read_yaml(path := Path("run/launch.yaml"))
    del record["env_function"]
    path.write_text(dump_yaml(record))
    assert pipeline.train({"resume": "run", "max_env_step": 160}, env=lambda: Toll(9))
    assert read_yaml(path)["env_function"]["Toll.fine"] == 9


def test_compare_pools_seeds_and_not_envs():
    for seed, fine in enumerate([1, 1, 99]):
        begin(f"runs/{seed}", functools.partial(Toll, fine, seed=seed), f"seed={seed}")
    groups = group_runs(find_runs(["runs"]))["<Toll>"]
    assert [(group.label, len(group.runs)) for group in groups] == [
        ("env_function.Toll.fine=1", 2),
        ("env_function.Toll.fine=99", 1),
    ]


def test_a_worker_describes_an_env_as_this_process_does():
    manager = make_config(*toy("Laps", "subprocess", "scored_envs")).env_manager
    env = functools.partial(Toll, names={"a", "b", "c"})  # a set's order differs by process
    described = describe(env, replace(factory(), config=manager))
    assert described == describe(env, factory()) and "Toll.names" in described


def test_init_from_keeps_the_config_but_for_what_belongs_to_the_old_env():
    train(Path("old"), *toy("Laps", module="scored_envs", lap=3), "policy.clip_ratio=0.3")
    start = {"init_from": "old", "seed": 4, "env_manager": "base", "evaluator": "none"}
    pipeline.train(start | {"hydra.run.dir": "new"}, env=lambda: Toll())
    old, new = (read_yaml(Path(name, "config.yaml")) for name in ("old", "new"))
    assert all(new[section] == old[section] for section in ("policy", "model", "learner"))
    assert (new["seed"], new["evaluator"]["enabled"]) == (4, False)
    assert (new["env"]["id"], new["env"]["kwargs"]) == ("<lambda>", {})
    pipeline.train({"init_from": "old", "hydra.run.dir": "kept"}, env=Toll)
    assert read_yaml(Path("kept/config.yaml"))["env"]["kwargs"] == {"lap": 3}
