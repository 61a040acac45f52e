"""Keyframes, edits before compiling, contact forces, reward terms and cameras."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.commands.evaluate.showing import _follow_the_body
from pipeline.envs.mujoco.task import MujocoTask
from pipeline.envs.mujoco.task_state import TaskState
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
        ({"action_scale": None}, [0.7 + 1, -2.5]),  # the motor reaches its whole range, of ±5
    ],
)
def test_episodes_start_at_the_keyframe_and_actions_are_offsets_from_it(options, controls):
    task = Stamp(**options)
    assert task.reset(seed=0)[0].tolist() == [-0.9, 0.7]
    assert task.action_space.low.tolist() == [-1, -1] and task.action_space.high.tolist() == [1, 1]
    task.step(np.array([1, -0.5]))
    assert task.sim.ctrl[0] == pytest.approx(controls)


@pytest.mark.parametrize(
    ("actuator", "controls"),
    [
        ('<intvelocity joint="turn" kp="10" actrange="-1 1"/>', [0]),
        ('<general joint="turn" gainprm="2" biastype="affine" biasprm="1 -10 0"/>', [3]),
        ('<pid joint="turn" kp="10" kv="1" input="pos vel"/>', [0.7, 0]),
    ],
)
def test_an_action_of_zero_holds_the_pose_with_any_kind_of_servo(actuator, controls, tmp_path):
    text = Path(Stamp.xml_file).read_text()
    text = text.replace('<position joint="turn" kp="10" ctrlrange="-3 3"/>', actuator)
    text = text.replace('<key name="pressing" qpos="-0.9 0.7" ctrl="0.2 -3"/>', "")
    if "intvelocity" in actuator:
        text = text.replace('name="home"', 'name="home" act="0.7"')
    (path := tmp_path / "robot.xml").write_text(text)
    task = Stamp(xml_file=str(path))
    task.reset(seed=0)
    for _ in range(5):
        observation = task.step(np.zeros(task.model.nu))[0]
    assert task.sim.ctrl[0] == pytest.approx([*controls, 0])
    assert observation[1] == pytest.approx(0.7)


@pytest.mark.parametrize("pose", ["home", np.array([-0.9, 0.7])])
def test_a_task_keeps_its_own_use_of_these_names(pose):
    class Own(MujocoTask):
        xml_file = Stamp.xml_file
        keyframe = pose
        contact_geoms = ("ball",)
        reward_weights = np.array([1.0, 2.0])

        def act(self, sim, action):
            super().act(sim, action / 2)

        def observe(self, sim):
            return sim.sensordata.copy()

        def reward(self, sim, action):
            return sim.ctrl @ self.reward_weights

    task = Own(reward_weights=[1, 10])
    assert task.action_space.high.tolist() == [3, 5]
    assert task.reset(seed=0)[0].shape == (1,)
    assert task.step(np.array([2, 4]))[1] == 1 + 10 * 2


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


@pytest.mark.parametrize("runner", ["serial", pytest.param("parallel", marks=pytest.mark.slow)])
def test_a_resumed_run_follows_new_terms_and_weights(runner, tmp_path, monkeypatch):
    overrides = *toy("EditedStamp", "batched", module="robots"), f"runner={runner}"
    interrupted(tmp_path, 2, *overrides, "max_env_step=256")
    monkeypatch.setenv("STAMP_IS_EDITED", "1")
    resume(tmp_path)
    row = [row for row in read_metrics(tmp_path) if "train_return" in row][-1]
    assert row["train_info/reward/alive"] == 60
    assert row["train_info/reward/feet/time"] == pytest.approx(-0.05 * sum(range(1, 21)))


def test_a_curriculums_weights_are_its_tasks_own_and_outlast_an_edit_of_others(monkeypatch):
    task = Stamp()
    state = TaskState(task)
    task.reward_weights["effort"] = -7
    assert Stamp().reward_weights["effort"] == -0.5
    saved = state.state_dict()
    monkeypatch.setattr(Stamp, "reward_weights", {"effort": -0.5, "bonus": 4})
    resumed = Stamp()
    assert TaskState(resumed).load_state_dict(saved) == []
    assert resumed.reward_weights == {"effort": -7, "bonus": 4}
    assert Stamp.reward_weights == {"effort": -0.5, "bonus": 4}


def test_terms_may_be_constants_and_come_and_go():
    class Fickle(Stamp):
        def reward(self, sim, action):
            return {"effort": action[:, 0]} if action.any() else {"alive": 1.5}

    task = Fickle()
    assert set(task.find_reward_keys()) == {"reward/alive", "reward/effort"}
    assert task.step(STILL)[4] == {"reward/alive": 3, "reward/effort": 0}
    assert task.step(STILL + 1)[4] == {"reward/alive": 0, "reward/effort": -0.5}
    with pytest.raises(ConfigError, match="no term 'efort'"):
        Fickle(reward_weights={"efort": 1}).step(STILL)


@pytest.mark.parametrize("manager", ["batched", "base"])
def test_a_term_that_is_nan_is_named_and_can_be_turned_off(manager, monkeypatch):
    monkeypatch.setattr(Stamp, "reward", lambda *_: {"alive": 1.0, "effort": np.nan})
    overrides = toy("Stamp", manager, module="robots")
    with Rig(*overrides) as rig, pytest.raises(EnvError, match="as reward, in reward/effort, at"):
        rig.collector.collect()
    with Rig(*overrides, "+env.kwargs.reward_weights={effort:0}") as rig:
        rig.envs.reset()
        assert rig.envs.step(np.zeros((4, 2), np.float32)).reward.tolist() == [2] * 4


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("Stamp", "keyframe=stand", "no keyframe 'stand'. It has home, pressing"),
        ("Stamp", "action_scale=[1,2,3]", "one for each of the 2 actuators"),
        ("Stamp", "contact_sensor_geoms=[bal]", "no geom 'bal'. Did you mean 'ball'"),
        ("Stamp", "reward_weights={efort:1}", "no term 'efort'. Did you mean 'effort'"),
        ("Stamp", "reward_weights={effort:high}", "reward_weights.effort must be a number"),
        ("Stamp", "reward_weights={effort:nan}", "reward_weights.effort must be a number"),
        ("Stamp", "action_scale=big", "action_scale must be a number"),
        ("Stamp", "xml_file=robots/gone.xml", "the current folder, .* has no such file"),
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
