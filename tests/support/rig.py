"""Quick ways to a config, a run, or a collector and learner without a run folder."""

import contextlib
import copy
import functools
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
import torch

from pipeline import api
from pipeline.collectors.build import build_collector
from pipeline.config.compose import GROUPS, compose
from pipeline.config.overrides import parse_overrides
from pipeline.envs.factory import env_factories
from pipeline.envs.goals import opened_goal_env
from pipeline.errors import Interrupted
from pipeline.learners.build import build_learner
from pipeline.learners.learner import Learner
from pipeline.models.build import build_model
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import to_plain

ROOT = Path(__file__).resolve().parents[2]
ENVIRON = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}


def toy(name, manager="base", module="envs", **kwargs):
    """Overrides for one of `tests.support.envs`, with small rollouts and a small network."""
    return [
        "env=gym",
        f"env_manager={manager}",
        f"env.id=tests.support.{module}:{name}-v0",
        *(f"+env.kwargs.{key}={value}" for key, value in kwargs.items()),
        "collector.env_num=4",
        "collector.n_sample=32",
        "learner.batch_size=16",
        "learner.epoch_per_collect=2",
        "model.encoder_hidden_size_list=[8]",
        "evaluator.env_num=2",
        "evaluator.n_episode=2",
        "max_env_step=96",
    ]


odd = functools.partial(toy, module="odd_envs")


def toy_dqn(name, manager="base", **kwargs):
    """Learning begins after one rollout, with four minibatches for each."""
    kept = [line for line in toy(name, manager, **kwargs) if "epoch" not in line]
    return [*kept, "policy=dqn", "learner.random_collect_size=32", "learner.replay_ratio=2"]


def toy_sac(name, manager="base", **kwargs):
    return [*toy_dqn(name, manager, **kwargs), "policy=sac", "learner.replay_buffer_size=5000"]


def toy_td3(name, manager="base", **kwargs):
    return [*toy_sac(name, manager, **kwargs), "policy=td3"]


def by_episodes(overrides, n_episode):
    kept = [line for line in overrides if not line.startswith("collector.n_sample")]
    return [*kept, "collector=episode", f"collector.n_episode={n_episode}"]


@functools.cache
def _composed(choices):
    return compose(list(choices))


def make_launch(*overrides):
    """As `compose`, but Hydra runs only once for each choice of groups."""
    groups = {line.partition("=")[0]: line for line in overrides if _is_choice(line)}
    needs_id = groups.get("env") in ("env=gym", "env=atari", "env=pettingzoo", "env=board_game")
    placeholder = ["env.id=unset"] if needs_id else []
    launch = _composed((*sorted(groups.values()), *placeholder))
    values = copy.deepcopy(to_plain(launch.config))
    for override in parse_overrides([line for line in overrides if not _is_choice(line)]):
        *sections, name = override.key_or_group.split(".")
        functools.reduce(dict.__getitem__, sections, values)[name] = override.value()
    return replace(launch, values=values)


def _is_choice(line):
    return line.lstrip("~").partition("=")[0] in GROUPS


def make_config(*overrides):
    return make_launch(*overrides).config


def train(run_dir, *overrides, callbacks=()):
    return api.run(replace(make_launch(*overrides), run_dir=run_dir), callbacks)


class Rig(contextlib.ExitStack):
    def __init__(self, *overrides, config=None, ranks=None, learner_is_busy=lambda: False):
        super().__init__()
        self.config, ranks = config or make_config(*overrides), ranks or ProcessGroup()
        self.factory, self.eval_factory = env_factories(self.config)
        self.envs = self.factory.build(ranks.share(self.config.collector.env_num), learner_is_busy)
        self.callback(self.envs.close)
        self.model = build_model(self.config, self.factory.layout)
        self.collector = build_collector(self.config, self.envs, self.model)
        goal_env = self.enter_context(opened_goal_env(self.config, self.factory))
        self.learner = build_learner(self.config, self.model, self.factory.facts, ranks, goal_env)
        self.env_steps = 0

    def update(self, count=1):
        for _ in range(count):
            self.rollout = self.collector.collect()
            stats = self.learner.train(self.rollout, self.env_steps)
            self.env_steps += int(self.rollout.valid.sum())
        return stats

    def weights(self):
        return torch.cat([parameter.detach().flatten() for parameter in self.model.parameters()])


def command(*arguments, cwd, module="entry.onpolicy", timeout=120):
    """Run a command as a user would."""
    words = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(
        words, cwd=cwd, env=ENVIRON, capture_output=True, text=True, timeout=timeout
    )


def checkpoint(run_dir, name="last"):
    return torch.load(Path(run_dir) / "checkpoints" / f"{name}.pt", weights_only=True)


def same_weights(first, second, name="last"):
    a, b = (checkpoint(run_dir, name)["model"] for run_dir in (first, second))
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def metrics(run_dir, having="env_step"):
    """The rows that have a given key, without their wall time."""
    rows = map(json.loads, (Path(run_dir) / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if k != "wall_seconds"} for row in rows if having in row]


def start(*arguments, cwd, module="entry.onpolicy"):
    """Start a command in a process group of its own, as a shell would."""
    words = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(words, cwd=cwd, env=ENVIRON, process_group=0, **pipes)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextlib.contextmanager
def after_update(number, action):
    """Call `action` as soon as a run in this process has made its `number`th update."""
    train = Learner.train

    def spy(learner, *arguments):
        stats = train(learner, *arguments)
        if learner.updates == number:
            action()
        return stats

    with mock.patch.object(Learner, "train", spy):
        yield


def interrupted(run_dir, update, *overrides):
    """Train, and press Ctrl-C during that update."""
    with (
        after_update(update, lambda: signal.raise_signal(signal.SIGINT)),
        pytest.raises(Interrupted),
    ):
        train(run_dir, *overrides)


def resume(run_dir, *overrides):
    return api.train([f"resume={run_dir}", *overrides])
