"""`model.actor_keys` and `model.critic_keys`, from training through to ONNX."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest

import pipeline
from pipeline.errors import ConfigError, EnvError
from tests.support.privileged import Privileged
from tests.support.rig import (
    Rig,
    interrupted,
    make_config,
    resume,
    same_weights,
    toy,
    toy_dqn,
    toy_sac,
    toy_td3,
    train,
)

pytestmark = pytest.mark.slow

RUN = Path("run")
ACTOR_KEYS = "model.actor_keys=[sensor]"
RECURRENT = "model=recurrent", "model.rnn_hidden_size=4", "model.unroll_len=4"


class Case(NamedTuple):
    overrides: list[str]
    env_kwargs: dict[str, bool]


def case(algorithm, *overrides, **env_kwargs):
    env = algorithm("Privileged", module="privileged", **env_kwargs)
    return Case([*env, ACTOR_KEYS, "learner.learning_rate=0.02", *overrides], env_kwargs)


CASES = {
    "ppo": case(toy, "model.critic_keys=[secret]", "model.share_encoder=true"),
    "recurrent": case(toy, *RECURRENT, "runner=parallel"),
    "masked": case(toy, continuous=False, masked=True),
    "sac": case(toy_sac, "model.critic_keys=[secret]"),
    "td3": case(toy_td3),
    "dqn": case(toy_dqn, continuous=False, masked=True),
}


class Trained(NamedTuple):
    name: str
    run: Path
    overrides: list[str]
    obs: dict[str, np.ndarray]  # a batch

    @property
    def actors_obs(self):
        return {key: value for key, value in self.obs.items() if key != "secret"}


@pytest.fixture(scope="module", params=CASES)
def trained(request, tmp_path_factory):
    overrides, env_kwargs = CASES[request.param]
    run = tmp_path_factory.mktemp("keys")
    train(run, *overrides)
    rows = [Privileged(**env_kwargs).reset(seed=seed)[0] for seed in range(50)]
    obs = {key: np.stack([row[key] for row in rows]) for key in rows[0]}
    return Trained(request.param, run, overrides, obs)


def test_only_the_actors_keys_change_an_action(trained):
    def actions(obs):
        return pipeline.load_agent(trained.run).act(obs)

    obs = trained.obs
    assert np.array_equal(actions(trained.actors_obs), actions(obs))
    assert np.array_equal(actions(obs | {"secret": 1 - obs["secret"]}), actions(obs))
    assert not np.array_equal(actions(obs | {"sensor": -obs["sensor"]}), actions(obs))


def test_the_value_follows_the_critics_keys(trained):
    agent = pipeline.load_agent(trained.run)

    def reads(key):
        changed = trained.obs | {key: trained.obs[key][::-1]}
        return not np.array_equal(agent.value(changed), agent.value(trained.obs))

    assert reads("secret") == (trained.name != "dqn")  # which has one network
    assert reads("sensor") == (trained.name != "ppo")  # SAC's value is of the actor's action


def test_it_resumes_exactly(trained):
    interrupted(RUN, 2, *trained.overrides)
    resume(RUN)
    assert same_weights(trained.run, RUN)


def test_it_is_evaluated_and_starts_a_new_run(trained):
    frozen = {"learner.learning_rate": 0, "max_env_step": 32, "hydra.run.dir": RUN}
    pipeline.train({"init_from": trained.run, **frozen})
    source = pipeline.evaluate(trained.run, n_episode=4, agent="greedy")
    copy = pipeline.evaluate(RUN, n_episode=4, agent="greedy")
    assert copy["returns"] == pytest.approx(source["returns"], abs=0.5)  # its normaliser moves on


def test_the_onnx_file_takes_only_the_actors_keys(trained):
    pipeline.export(trained.run, "agent.onnx")
    feed = {"observation/sensor": trained.obs["sensor"]}
    if "action_mask" in trained.obs:
        feed["action_mask"] = trained.obs["action_mask"] > 0
    if trained.name == "recurrent":
        feed["memory"] = np.zeros((50, 4), np.float32)
    session = onnxruntime.InferenceSession("agent.onnx")
    assert {port.name for port in session.get_inputs()} == feed.keys()
    [actions] = session.run(["action"], feed)
    expected = pipeline.load_agent(trained.run).act(trained.actors_obs)
    np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_a_privileged_critic_learns_what_the_actor_cannot_see():
    options = "policy.discount_factor=0", "max_env_step=960"
    train(RUN, *CASES["ppo"].overrides, *options)
    values = pipeline.load_agent(RUN, "last").value({"secret": [[0.1, 0.5], [0.9, 0.5]]})
    assert values[1] - values[0] == pytest.approx(0.8, abs=0.15)


def test_a_recurrent_critic_that_missed_a_step_gives_no_value_until_a_reset():
    train(RUN, *CASES["recurrent"].overrides, "runner=serial", "max_env_step=32")
    agent = pipeline.load_agent(RUN)
    obs, _ = Privileged().reset(seed=0)
    first_value = agent.value(obs)
    agent.act({"sensor": obs["sensor"]})
    with pytest.raises(EnvError, match="critic's keys too"):
        agent.value(obs)
    agent.reset()
    assert agent.value(obs) == first_value


@pytest.mark.parametrize("key", ["model.actor_keys", "model.critic_keys"])
def test_init_from_refuses_other_keys_of_the_same_size(key):
    overrides = *CASES["ppo"].overrides, "model.share_encoder=false", "max_env_step=32"
    train(RUN, *overrides, f"{key}=[sensor]")
    with pytest.raises(ConfigError, match=rf"trained with {key}=\[sensor\]"):
        train(Path("second"), *overrides, f"{key}=[secret]", "init_from=run")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*CASES["ppo"].overrides, "model.actor_keys=[sensr]"], "no key 'sensr'.*'sensor'"),
        ([*CASES["sac"].overrides, "model.critic_keys=[sensr]"], "critic_keys.*no key 'sensr'"),
        ([*CASES["masked"].overrides, "model.actor_keys=[action_mask]"], "a key besides"),
        ([*CASES["dqn"].overrides, "model.critic_keys=[secret]"], "has one network"),
        ([*toy("Drift"), ACTOR_KEYS], "needs a Dict observation"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(ConfigError, match=message):
        Rig(*overrides)


def test_no_keys_at_all_are_refused():
    with pytest.raises(ConfigError, match="at least one key"):
        make_config("model.actor_keys=[]")
