"""A user's own off-policy algorithm: a renamed copy of TD3's two files."""

import ast
import importlib
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline.config.compose import compose
from pipeline.errors import ConfigError, Interrupted
from tests.support.commands import call
from tests.support.rig import (
    ROOT,
    Rig,
    after_update,
    make_config,
    resume,
    same_weights,
    toy_dqn,
    toy_td3,
    train,
)

SOURCE = (ROOT / "pipeline/policies/td3.py").read_text()
PUBLIC_MODULES = ("pipeline", "pipeline.models", "pipeline.policies")
MINE = [*(line for line in toy_dqn("Drift") if line != "policy=dqn"), "policy=mine"]
MINE.append("learner.replay_buffer_size=5000")


@pytest.fixture(autouse=True)
def _the_users_files(_in_an_empty_folder, monkeypatch):
    yaml = (ROOT / "conf/policy/td3.yaml").read_text()
    Path("mine/policy").mkdir(parents=True)
    Path("mine/policy/mine.yaml").write_text(yaml.replace("type: td3", "type: my_td3.Mine"))
    Path("my_td3.py").write_text(SOURCE.replace("TD3", "Mine"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("my_td3", None)


def test_td3_imports_only_public_names():
    nodes = list(ast.walk(ast.parse(SOURCE)))
    whole = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert whole == ["math", "torch"]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module not in ("dataclasses", "torch"):
            assert node.module in PUBLIC_MODULES
            public = importlib.import_module(node.module).__all__
            assert {alias.name for alias in node.names} <= set(public)


def test_the_copy_trains_just_as_the_original():
    pipeline.train([*MINE, "hydra.run.dir=copy"], "mine")
    train(Path("original"), *toy_td3("Drift"))
    assert same_weights("copy", "original")


@pytest.mark.slow
def test_the_copy_learns_and_is_evaluated(capsys):
    options = "learner.learning_rate=0.005", "learner.replay_ratio=8", "max_env_step=1500"
    options += "policy.discount_factor=0.5", "model.encoder_hidden_size_list=[32]"
    options += "policy.nstep=1", "policy.noise_sigma=0.5"  # the warm-up is too short to explore
    call("offpolicy", "--config-dir", "mine", *MINE, *options, "hydra.run.dir=run")
    action = pipeline.load_agent("run", "last").act(np.float32([1.5, -1.5, 0]))
    assert action[0] < -0.5 and action[1] > 0.5  # back towards the origin
    call("evaluate", "run=run", "agent=sampled", "n_episode=2")
    assert "Mean return" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["serial", "parallel"])
def test_a_loss_that_draws_noise_resumes_exactly(runner):
    overrides = [*MINE, f"runner={runner}", "max_env_step=192"]
    pipeline.train([*overrides, "hydra.run.dir=whole"], "mine")
    with after_update(3, lambda: signal.raise_signal(signal.SIGINT)), pytest.raises(Interrupted):
        pipeline.train([*overrides, "hydra.run.dir=run"], "mine")
    resume("run")
    assert same_weights("whole", "run")


def test_the_warm_up_is_uniform_within_the_bounds():
    sizes = "collector.n_sample=2000", "learner.random_collect_size=2000", "policy.noise_sigma=0.01"
    with Rig(config=compose([*MINE, *sizes], "mine").config) as rig:
        warm_up, later = (rig.collector.collect().action for _ in range(2))
    assert warm_up.abs().max() <= 1 and warm_up.std() == pytest.approx(3**-0.5, abs=0.02)
    assert later.std() < 0.1


def test_priorities_need_errors_from_the_policy():
    Path("my_td3.py").write_text(SOURCE.replace("TD3", "Mine").replace("td_error", "gap"))
    with pytest.raises(ConfigError, match="reports td_error"):
        pipeline.train([*MINE, "learner.priority=true"], "mine")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["policy=dqn", "collector=episode"], "use collector=sample"),
        (["policy=dqn", "learner=default"], "use learner=replay"),
        (["policy=ppo", "learner=replay"], "use learner=default"),
        (["policy=dqn", "runner=distributed"], "does not work with runner=distributed"),
    ],
)
def test_an_algorithm_names_the_parts_that_it_needs(overrides, message):
    with pytest.raises(ConfigError, match=message):
        make_config(*overrides)
