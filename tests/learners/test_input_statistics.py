"""What an agent learns does not depend on the units of its inputs, or on a glitch."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import pipeline
from tests.support.commands import call
from tests.support.rig import Rig, interrupted, resume, same_weights, toy, toy_dqn, train

RUN = Path("run")
LEARNING = (
    "learner.threads=1",
    "learner.learning_rate=0.02",
    "learner.lr_schedule=constant",
    "evaluator.n_episode=20",
)


def ppo(name, **kwargs):
    return *toy(name, module="scaled_envs", **kwargs), *LEARNING, "max_env_step=512"


def dqn(name, **kwargs):
    return *toy_dqn(name, module="scaled_envs", **kwargs), *LEARNING, "max_env_step=512"


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [ppo, dqn])
@pytest.mark.parametrize(
    "awkward",
    [{"unit": 1e-11}, {"unit": 1e25}, {"offset": 1.7e9}, {"glitch": -500}, {"glitch": 3e38}],
    ids=str,
)
def test_the_gauge_is_read_in_any_units(algorithm, awkward):
    assert train(RUN, *algorithm("Gauge", **awkward))["final_return"] == 1


@pytest.mark.parametrize("algorithm", [ppo, dqn])
def test_a_glitch_in_the_rewards_is_counted_and_does_no_harm(algorithm):
    one_glitch = "collector.env_num=1", "evaluator.env_num=10"
    gently = "learner.learning_rate=0.005", "max_env_step=1024"  # eight units are easily killed
    summary = train(RUN, *algorithm("Gauge", pay_glitch=-1e30), *one_glitch, *gently)
    assert summary["counters"] == {"rewards_limited": 1}
    assert summary["final_return"] == 1


@pytest.mark.parametrize("dtype", ["uint8", "bool"])
def test_a_grid_of_faint_codes_or_flags_is_learnt_by_convolutions(dtype):
    overrides = *ppo("Board", dtype=dtype), "model.image_channel_list=[4]"
    assert train(RUN, *overrides, "learner.learning_rate=0.005")["final_return"] == 1
    with Rig(*overrides) as rig:
        assert any(isinstance(layer, torch.nn.Conv2d) for layer in rig.model.modules())


@pytest.mark.parametrize(("glitch", "offset"), [(-9999, 0), (1e30, 0), (0, 101_325)])
def test_a_glitch_that_fills_the_first_rollout_is_found_out(glitch, offset):
    short_rollouts = "collector.n_sample=8", "max_env_step=640"
    train(RUN, *dqn("Cold", glitch=glitch, offset=offset), *short_rollouts)
    standardiser = pipeline.load_agent(RUN, "last")._model.actor.normaliser.fields[0]
    needles = standardiser(torch.tensor([[offset, 0], [offset + 1, 0]]))[:, 0]
    assert needles.tolist() == pytest.approx([-1, 1], abs=0.3)


def test_the_replay_keeps_the_digits_of_what_follows_such_a_glitch():
    with Rig(*dqn("Cold", glitch=2.0**40), "collector.n_sample=8") as rig:
        rig.update(4)
        _, batch = rig.learner._replay.sample(200, np.random.default_rng(0), beta=1)
    assert set(batch.obs["observation"][:, 0].tolist()) == {0, 1, 2**40}


def test_an_empty_leaf_is_no_obstacle():
    assert train(RUN, *ppo("Stateless"))["final_return"] == 1


def test_a_reading_that_never_varied_has_no_effect_and_an_export_keeps_all_digits():
    train(RUN, *ppo("Gauge", offset=1.7e9))
    agent = pipeline.load_agent(RUN)
    assert agent.value([1.7e9, 3.7]) == agent.value([1.7e9, -40.0])
    call("export", f"run={RUN}", "out=agent.onnx")
    feed = {"observation": np.array([[1.7e9, 0], [1.7e9 + 1, 0]])}
    assert onnxruntime.InferenceSession("agent.onnx").run(["action"], feed)[0].tolist() == [0, 1]


@pytest.mark.parametrize("overrides", [ppo("Board"), dqn("Gauge", offset=1e9)], ids=["ppo", "dqn"])
def test_the_statistics_resume_exactly(overrides):
    overrides = *overrides, "model.image_channel_list=[2]", "max_env_step=160"
    train(Path("whole"), *overrides)
    interrupted(RUN, 2, *overrides)
    resume(RUN)
    assert same_weights("whole", RUN)
