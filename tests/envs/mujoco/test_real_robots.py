"""Keyframes, edits before compiling, contact forces, reward terms and cameras."""

import shutil

import numpy as np
import pytest

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.commands.evaluate.showing import _follow_the_body
from pipeline.errors import ConfigError, EnvError
from tests.support.rig import Rig, interrupted, resume, toy, train
from tests.support.robots import Slider, Stamp

STILL = np.zeros(2, np.float32)


@pytest.mark.parametrize(
    ("options", "controls"),
    [
        ({}, [0.7 + 0.5, -0.25]),  # the servo aims at the pose, and the motor is idle
        ({"keyframe": "pressing"}, [0.2 + 0.5, -3 - 0.25]),
        ({"keyframe": 0, "action_scale": [0.1, 4]}, [0.7 + 0.1, -2]),
    ],
)
def test_episodes_start_at_the_keyframe_and_actions_are_offsets_from_it(options, controls):
    task = Stamp(**options)
    assert task.reset(seed=0)[0].tolist() == [-0.9, 0.7]
    assert task.action_space.low.tolist() == [-1, -1] and task.action_space.high.tolist() == [1, 1]
    task.step(np.array([1, -0.5]))
    assert task.sim.ctrl[0] == pytest.approx(controls)


def test_the_added_floor_carries_the_weight_of_the_ball():
    task = Stamp()
    task.reset(seed=0)
    for _ in range(20):
        task.step(STILL)
    expected = [[[0, 0, 0], [0, 0, 2 * 9.81]]]
    np.testing.assert_allclose(task.contact_forces(task.sim), expected, atol=1e-3)
    assert task.sim.sensordata[0, 0] == pytest.approx(0.7)  # the file's sensor keeps its place


def test_a_step_gives_the_weighted_terms_and_their_sum():
    task = Stamp(reward_weights={"effort": -1})
    task.reset(seed=0)
    _, reward, _, _, info = task.step(STILL)
    assert info == {"reward/alive": 2, "reward/effort": -3, "reward/bonus": 0.25}
    assert reward == -0.75
    assert Stamp.reward_weights["effort"] == -0.5


@pytest.mark.parametrize(
    "manager", ["batched", "base", pytest.param("subprocess", marks=pytest.mark.slow)]
)
def test_a_run_logs_each_term_as_its_sum_over_an_episode(manager, tmp_path):
    overrides = *toy("Stamp", manager, module="robots"), "+env.kwargs.reward_weights={bonus:4}"
    train(tmp_path, *overrides, "max_env_step=192")
    rows = list(read_metrics(tmp_path))
    for kind in ("train", "eval"):
        row = next(row for row in rows if f"{kind}_return" in row)
        sums = [row[f"{kind}_info/reward/{name}"] for name in ("alive", "effort", "bonus")]
        assert sums == [40, -30, 20] and row[f"{kind}_return"] == 30


def test_a_resumed_run_logs_a_term_that_was_added_meanwhile(tmp_path, monkeypatch):
    interrupted(tmp_path, 2, *toy("Stamp", "batched", module="robots"), "max_env_step=256")
    reward = Stamp.reward
    monkeypatch.setattr(Stamp, "reward", lambda *given: reward(*given) | {"new": given[1].time})
    resume(tmp_path)
    row = [row for row in read_metrics(tmp_path) if "train_return" in row][-1]
    assert row["train_info/reward/alive"] == 40
    assert row["train_info/reward/new"] == pytest.approx(0.05 * sum(range(1, 21)))


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("Stamp", "keyframe=stand", "no keyframe 'stand'. It has home, pressing"),
        ("Stamp", "action_scale=[1,2,3]", "one for each of the 2 actuators"),
        ("Stamp", "contact_geoms=[bal]", "no geom 'bal'. Did you mean 'ball'"),
        ("Stamp", "reward_weights={efort:1}", "no term 'efort'. Did you mean 'effort'"),
        ("Stamp", "reward_weights={effort:high}", "reward_weights.effort must be a number"),
        ("Stamp", "reward_weights=3", "a weight for each name"),
        ("Slider", "reward_weights={speed:1}", "a reward that returns a dict"),
        ("Stamp", "keyframe=null", "set keyframe too"),
    ],
)
def test_a_wrong_option_is_refused_before_the_run(name, option, message):
    overrides = *toy(name, "batched", module="robots"), f"+env.kwargs.{option}"
    with pytest.raises((ConfigError, EnvError), match=message):
        Rig(*overrides)


def test_a_term_without_a_value_for_each_simulation_is_named():
    class Summed(Stamp):
        def reward(self, sim, action):
            return {"alive": np.ones(sim.nsim), "effort": np.square(action).sum()}

    with pytest.raises(EnvError, match="reward, for 'effort', must return one value for each"):
        Summed().step(STILL)


def test_a_file_may_have_any_extension(tmp_path):
    path = shutil.copy(Slider.xml_file, tmp_path / "slider.mjcf")
    assert Slider(xml_file=str(path)).model.nu == 1


def test_the_view_takes_gymnasiums_options_and_follows_menageries_camera():
    renderer = Stamp(width=900, height=64, camera_name="above").mujoco_renderer
    assert (renderer.width, renderer.height, renderer.camera_id) == (900, 64, 1)
    assert _follow_the_body(Stamp()).mujoco_renderer.camera_id == 0
    with pytest.raises(EnvError, match=r"no camera 'side'\. It has tracking, above"):
        Stamp(camera_name="side").render()


def test_an_attribute_of_the_task_keeps_a_name_that_the_view_has_too():
    class Tall(Stamp):
        height = 0.3

    task = Tall(height=0.4)
    assert task.height == 0.4 and task.mujoco_renderer.height == 480
