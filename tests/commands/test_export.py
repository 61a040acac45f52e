from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch

import pipeline
from pipeline.artifacts.saved_models import open_checkpoint, restore_model
from pipeline.commands.export import graph
from tests.support.commands import Mixed, call
from tests.support.envs import Courier
from tests.support.rig import ROOT, toy, train

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    run = tmp_path_factory.mktemp("mixed")
    env = "env.id=tests.support.commands:Mixed-v0", "env.norm_obs=true"
    train(run, *toy("Drift"), *env, "model.image_channel_list=[4]", "learner.learning_rate=0.03")
    call("export", f"run={run}", f"out={run}/agent.onnx")
    return run


def test_the_file_equals_the_agent_on_raw_observations_some_extreme(mixed):
    space, agent = Mixed().observation_space, pipeline.load_agent(mixed)
    space.seed(0)
    observations = [space.sample() for _ in range(1000)]
    for obs, factor in zip(observations[::10], [1e30, -1e6, 0, 1e-30] * 25, strict=True):
        obs["position"], obs["window"] = obs["position"] * factor, obs["window"] * factor
    dtypes = {"position": np.float32, "window": np.float32, "level": np.int64, "screen": np.uint8}
    feed = {
        f"observation/{key}": np.array([obs[key] for obs in observations], dtype)
        for key, dtype in dtypes.items()
    }
    session = onnxruntime.InferenceSession(mixed / "agent.onnx")
    numbers, choices = session.run(["action/0", "action/1"], feed)
    expected = [agent.act(obs) for obs in observations]
    assert np.abs(numbers - [action[0] for action in expected]).max() <= 1e-5
    assert np.array_equal(choices, [action[1] for action in expected])
    assert numbers.std(axis=0).max() > 0.01
    assert all(map(Mixed().action_space.contains, zip(numbers, choices, strict=True)))


def test_the_file_names_its_env_and_no_path_of_this_machine(mixed):
    details = onnxruntime.InferenceSession(mixed / "agent.onnx").get_modelmeta()
    assert details.custom_metadata_map["env_id"].endswith("Mixed-v0")
    assert str(ROOT).encode() not in (mixed / "agent.onnx").read_bytes()


def test_masks_and_memory_work_through_whole_episodes(tmp_path):
    train(tmp_path / "run", *toy("Courier"), "model=recurrent", "learner.learning_rate=0.01")
    call("export", "run=run", "out=agent.onnx")
    session, agent = onnxruntime.InferenceSession("agent.onnx"), pipeline.load_agent("run")
    env = Courier()
    for seed in range(5):
        (obs, _), memory, ended = env.reset(seed=seed), np.zeros((1, 64), np.float32), False
        agent.reset()
        while not ended:
            masks = {f"action_mask/{k}": v[None] > 0 for k, v in obs["action_mask"].items()}
            feed = {"observation/sign": np.array([obs["sign"]]), "memory": memory} | masks
            door, distance, memory = session.run(
                ["action/door", "action/distance", "next_memory"], feed
            )
            action = agent.act(obs)
            assert door[0] == action["door"]
            assert distance[0] == pytest.approx(action["distance"], abs=1e-5)
            obs, _, ended, _, _ = env.step({"door": door[0], "distance": distance[0]})


@pytest.mark.parametrize(
    ("outputs", "shift", "message"),
    [([0], 0.01, "'action/0' is off by up to 0.01"), ([3, 6], 100, "another action")],
)
def test_a_file_that_differs_from_the_agent_is_not_written(outputs, shift, message, mixed):
    model = restore_model(open_checkpoint(mixed, "best"))
    with torch.no_grad():
        model.actor.head.output.bias[outputs] += shift
    Path("agent.onnx").write_text("old")
    with (
        mock.patch.object(graph, "to_onnx", return_value=(mixed / "agent.onnx").read_bytes()),
        mock.patch("pipeline.artifacts.saved_models.restore_networks", return_value=model),
        pytest.raises(SystemExit, match=message),
    ):
        call("export", f"run={mixed}", "out=agent.onnx")
    assert Path("agent.onnx").read_text() == "old"


def test_the_file_samples_as_the_agent_does_if_the_run_scored_that(tmp_path):
    env = "env.id=tests.support.commands:Mixed-v0", "model.image_channel_list=null"
    train(tmp_path / "run", *toy("Drift"), *env, "evaluator.agent=sampled", "max_env_step=32")
    call("export", "run=run", "out=agent.onnx")
    obs, agent = Mixed().reset(seed=0)[0], pipeline.load_agent("run")
    batch = {key: np.stack([value] * 4000) for key, value in obs.items()}
    dtypes = {"position": np.float32, "window": np.float32, "level": np.int64, "screen": np.uint8}
    feed = {f"observation/{key}": batch[key].astype(dtype) for key, dtype in dtypes.items()}
    given = onnxruntime.InferenceSession("agent.onnx").run(["action/0", "action/1"], feed)
    for ours, theirs in zip(given, agent.act(batch, sample=True), strict=True):
        spread = theirs.std(axis=0)
        assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.15 * spread).all()
        assert ours.std(axis=0) == pytest.approx(spread, rel=0.15)
