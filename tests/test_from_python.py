"""Envs as functions, configs as dicts, and classes that exist only in a script."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import pipeline
from pipeline.config.compose import compose
from pipeline.config.overrides import as_overrides, parse_overrides
from pipeline.errors import ConfigError, EnvError
from tests.support.envs import Drift
from tests.support.rig import ENVIRON, checkpoint, command, same_weights, toy, train

pytestmark = pytest.mark.slow

SMALL = {
    "collector": {"env_num": 4, "n_sample": 32},
    "learner.batch_size": 16,
    "learner.epoch_per_collect": 2,
    "model.encoder_hidden_size_list": (8,),
    "evaluator": {"env_num": 2, "n_episode": 2},
    "max_env_step": 96,
    "hydra.run.dir": Path("my run"),
}
SCRIPT = """
import gymnasium as gym, pipeline, torch
from tests.support.envs import Drift

class Mine(Drift):
    pass

class Encoder(torch.nn.Linear):
    def __init__(self, space):
        super().__init__(3, 5)

gym.register("Mine-v0", "__main__:Mine")
GUARD
    settings = {"runner": "parallel", "evaluator.workers": 1, "env_manager.workers": 1}
    settings |= {"max_env_step": 1, "model.encoder": {"_target_": Encoder}, "hydra.run.dir": "run"}
    pipeline.train(settings, env=lambda: gym.make("Mine-v0"))
    THEN
"""
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(values)
def test_any_plain_value_survives_being_written_as_an_override(value):
    [override] = parse_overrides(as_overrides({"a.b": value}))
    assert override.value() == value and type(override.value()) is type(value)


def test_a_dict_needs_no_plus_for_an_envs_keywords():
    config = compose(as_overrides({"env.id": "X-v0", "env.kwargs": {"size": np.int64(3)}})).core
    assert config.env.kwargs == {"size": 3}


@pytest.mark.parametrize("manager", ["base", "subprocess"])
def test_a_function_trains_as_the_registered_env_does(manager):
    train(Path("registered"), *toy("Drift", centre=2))
    pipeline.train(SMALL | {"env_manager": manager}, env=lambda: Drift(centre=2))
    assert same_weights("registered", "my run")


def test_such_a_run_loads_and_says_what_to_pass_to_go_on():
    pipeline.train(SMALL | {"env_manager": "base"}, env=Drift)
    assert pipeline.load_agent("my run").act(np.zeros(3)).shape == (2,)
    again = {"resume": "my run", "max_env_step": 128}
    for call in (lambda: pipeline.train(again), lambda: pipeline.evaluate("my run")):
        with pytest.raises(ConfigError, match=r"function <Drift>.*env=FUNCTION"):
            call()
    assert pipeline.train(again, env=Drift)["env_steps"] == 128
    assert len(pipeline.evaluate("my run", env=lambda: Drift(), n_episode=3)["returns"]) == 3


def test_an_env_in_place_of_a_function_or_shared_between_calls_is_refused():
    env = Drift()
    with pytest.raises(ConfigError, match="must be a function"):
        pipeline.train(SMALL, env=env)
    with pytest.raises(ConfigError, match="must make a new env each time"):
        pipeline.train(SMALL | {"env_manager": "base"}, env=lambda: env)


@pytest.mark.parametrize("guarded", [True, False])
def test_a_scripts_own_env_and_encoder_reach_every_process_and_the_export(guarded):
    guard = 'if __name__ == "__main__":' if guarded else "if True:"
    then = "" if guarded else "pipeline.export('run', 'agent.onnx')"
    Path("script.py").write_text(SCRIPT.replace("GUARD", guard).replace("THEN", then))
    subprocess.run([sys.executable, "script.py"], env=ENVIRON, check=True, timeout=180)
    export = command("run=run", "out=agent.onnx", module="entry.export", cwd=".")
    assert Path("agent.onnx").stat().st_size > 1000
    assert export.returncode == 0 if guarded else "pipeline.export" in export.stderr


@pytest.mark.parametrize("model", ["mlp", "recurrent"])
def test_an_agent_acts_on_a_batch_as_on_each_observation(model):
    train(Path("run"), *toy("Drift"), f"model={model}")
    agent, singles = pipeline.load_agent("run"), [pipeline.load_agent("run") for _ in range(3)]
    for batch in np.random.default_rng(0).normal(size=(4, 3, 3)):
        values = [single.value(obs) for single, obs in zip(singles, batch, strict=True)]
        np.testing.assert_allclose(agent.value(batch), values, atol=1e-5)
        actions = [single.act(obs) for single, obs in zip(singles, batch, strict=True)]
        np.testing.assert_allclose(agent.act(batch), actions, atol=1e-6)
        agent.reset([False, True, False])
        singles[1].reset()
    if model == "recurrent":
        with pytest.raises(EnvError, match="playing 3 episodes"):
            agent.act(np.zeros(3))


def test_samples_spread_around_the_greedy_action():
    train(Path("run"), *toy("Drift"), "model.log_sigma_init=-3", "learner.learning_rate=0")
    agent = pipeline.load_agent("run")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        samples = agent.act(np.zeros((2000, 3)), sample=True)
    np.testing.assert_allclose(samples.mean(0), agent.act(np.zeros(3)), atol=0.005)
    np.testing.assert_allclose(samples.std(0), np.exp(-3), rtol=0.05)


class Normed(nn.BatchNorm1d):
    def __init__(self, space: gym.Space):
        super().__init__(3, momentum=0.5)


def test_batch_norm_in_an_encoder_follows_the_observations():
    encoder = f"model.encoder={{_target_:{__name__}.Normed}}"
    train(Path("run"), *toy("Drift", centre=100), encoder, "env.norm_obs=false")
    means = [value for key, value in checkpoint("run")["model"].items() if "running_mean" in key]
    np.testing.assert_allclose(torch.stack(means), np.full((2, 3), 100 * (1 - 0.5**3)), atol=2)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("policy.gamma=0.9", "policy.discount_factor"),
        ("+policy.gamma=0.9", "policy.discount_factor"),
        ("n_steps=9", "collector.n_sample"),
        ("policy.ent_coef=0", "policy.entropy_weight"),
        ("learner.lr=1", "learner.learning_rate"),
        ("total_timesteps=9", "max_env_step"),
    ],
)
def test_another_librarys_name_is_answered_with_ours(theirs, ours):
    with pytest.raises(ConfigError, match=f"Did you mean '{ours}'"):
        compose(["env=cartpole", theirs])


def test_every_key_that_we_offer_exists():
    from pipeline.config.other_names import _OURS
    from pipeline.system.validation import dotted

    keys = {key for x in ("ppo", "dqn") for key in dotted(compose([f"policy={x}"]).values)}
    assert {ours for ours, _ in _OURS.values()} <= keys
