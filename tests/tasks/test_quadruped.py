"""The quadruped task: its robot, its reward, and other robots in its place."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import pytest

from pipeline.errors import EnvError
from pipeline.tasks.quadruped.task import Quadruped
from tests.support.rig import ROOT, Rig, interrupted, resume, same_weights, train

REST = np.zeros(12)
CALM = {"max_push": 0, "noise": 0}


def standing(**options):
    task = Quadruped(**CALM, **options)
    task.reset(seed=0)
    task.commands[:] = 0
    for _ in range(100):
        result = task.step(REST)
    return task, result


def edited(tmp_path, *replacements):
    text = Path(Quadruped.xml_file).read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (path := tmp_path / "robot.xml").write_text(text)
    return str(path)


def test_at_rest_it_stands_on_its_four_feet_with_the_torque_limits_of_its_motors():
    task, (_, _, terminated, _, info) = standing()
    forces = task.contact_forces(task.sim)[0, :, 2]
    assert task.model.body_mass.sum() == pytest.approx(12.6)
    assert forces.sum() == pytest.approx(9.81 * task.sim.expand("body_mass").sum(), rel=0.02)
    assert task.model.actuator_forcerange[:, 1].tolist() == [23.7, 23.7, 35.5] * 4
    assert not terminated and info["is_success"]
    assert info["reward/contacts"] == 0.5 and info["reward/action_rate"] == 0
    assert info["reward/velocity"] == pytest.approx(2, abs=0.02)


def test_standing_still_against_a_command_is_no_success():
    task, _ = standing()
    task.commands[:] = [0.6, 0.8, 0]
    for _ in range(105):  # to the top of a swing
        info = task.step(REST)[4]
    assert info["velocity_error"] == pytest.approx(105 / 205, abs=0.05) and not info["is_success"]
    assert info["reward/velocity"] == pytest.approx(2 * np.exp(-4), abs=0.005)
    assert info["reward/contacts"] == 0.25
    assert info["reward/clearance"] == pytest.approx(np.exp(-2 * 0.08**2 / 0.005), abs=0.01)


def test_a_fall_ends_the_episode_without_success():
    task, _ = standing()
    task.sim.qpos[0, 2:7] = [0.4, np.sqrt(0.5), np.sqrt(0.5), 0, 0]  # on its side
    _, _, terminated, _, info = task.step(REST)
    assert terminated and not info["is_success"]


def test_the_actor_has_noise_and_cannot_see_its_velocity():
    task, (calm, *_) = standing()
    task.sim.qvel[0, :3] += 1
    moved = task._observe()
    assert (moved["actor"][0] == calm["actor"]).all()
    assert (moved["critic"][0] != calm["critic"]).sum() == 3
    task.noise = 1
    noisy = task._observe()
    assert (noisy["actor"] != moved["actor"]).sum() == 30
    assert (noisy["critic"] == moved["critic"]).all()


def test_a_push_comes_in_the_middle_of_a_stage():
    task, _ = standing()
    task.pushes[0, 0] = [0, 0.5]
    speeds = [abs(task.step(REST)[0]["critic"][48]) for _ in range(26)]
    assert max(speeds[:-1]) < 0.05 and speeds[-1] > 0.25


def test_batched_robots_move_as_single_ones():
    actions = np.random.default_rng(0).uniform(-1, 1, (12, 2, 12)).astype(np.float32)
    rewards = {}
    for manager in ("batched", "base"):
        sizes = "collector.env_num=2", "env.max_episode_steps=5"
        with Rig("env=quadruped", f"env_manager={manager}", *sizes) as rig:
            rig.envs.reset()
            rewards[manager] = [rig.envs.step(action).reward for action in actions]
    np.testing.assert_allclose(rewards["batched"], rewards["base"], rtol=0, atol=1e-12)


@pytest.mark.slow
def test_a_run_resumes_exactly(tmp_path):
    small = [
        *("env=quadruped", "collector.env_num=4", "collector.n_sample=32", "max_env_step=128"),
        *("learner.batch_size=16", "env.max_episode_steps=20", "evaluator=none", "loggers=[]"),
        "env.stop_value=null",
    ]
    train(tmp_path / "whole", *small)
    interrupted(tmp_path / "cut", 2, *small)
    resume(tmp_path / "cut")
    assert same_weights(tmp_path / "whole", tmp_path / "cut")


def test_a_trained_agent_walks_in_the_manuals_loop_without_paceline(tmp_path):
    """The file is the export of `env=quadruped`. Replace it if the task's observation changes."""
    shutil.copy(ROOT / "tests/support/quadruped.onnx", tmp_path / "walk.onnx")
    mujoco.mj_saveModel(Quadruped().model, str(tmp_path / "quadruped.mjb"))
    page = (ROOT / "docs/quadruped.md").read_text()
    loop = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1]
    program = f"import sys\nsys.modules['pipeline'] = None\n{loop}"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert float(re.findall(r"walked (\S+) m", output)[0]) == pytest.approx(0.8 * 5, abs=0.6)


def test_the_same_agent_succeeds_in_the_task():
    session = onnxruntime.InferenceSession(ROOT / "tests/support/quadruped.onnx")
    task = Quadruped(stage_seconds=2)
    observation, info = task.reset(seed=0)
    for _ in range(300):
        inputs = {"observation/actor": observation["actor"][None].astype(np.float32)}
        observation, _, terminated, _, info = task.step(session.run(None, inputs)[0][0])
        assert not terminated
    assert info["is_success"]


def test_a_robot_with_its_own_floor_servos_and_names_stands_too(tmp_path):
    path = edited(
        tmp_path,
        ("<worldbody>", '<worldbody><geom type="plane" size="1 1 1" priority="2"/>'),
        ("<motor", '<position kp="100"'),
        ("ctrlrange", "forcerange"),
        ('name="FR"', 'name="toe"'),
        ('name="home"', 'name="stand"'),
    )
    task, _ = standing(xml_file=path, feet=["toe", "FL", "RR", "RL"], keyframe="stand")
    assert (task.model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE).sum() == 1
    np.testing.assert_allclose(task.sim.qpos, standing()[0].sim.qpos, atol=1e-6)


def test_actuators_in_another_order_than_the_joints_keep_their_own_targets(tmp_path):
    swaps = [('joint="FR_hip"', "X"), ('joint="FR_thigh"', 'joint="FR_hip"')]
    task, _ = standing(xml_file=edited(tmp_path, *swaps, ("X", 'joint="FR_thigh"')))
    assert task.sim.ctrl[0, :3].tolist() == [0.9, 0, -1.8]


def test_a_robot_that_does_not_fit_is_told_all_that_it_lacks(tmp_path):
    path = edited(
        tmp_path,
        ('<motor joint="FR_hip" ctrlrange="-23.7 23.7"/>', ""),
        ('name="FR"', 'name="FR_foot"'),
        ('name="home"', 'name="stand"'),
        ("<freejoint/>", ""),
    )
    with pytest.raises(EnvError) as error:
        Quadruped(xml_file=path)
    for part in ("<freejoint/>", "11 actuators and 12 hinges", "(it has FR_foot)", "'home'"):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type="sphere" size="0.023"', 'type="box" size="0.05 0.02 0.02"', "spheres for its feet"),
        ("<worldbody>", '<worldbody><geom type="plane" pos="0 0 -0.1" size="1 1 1"/>', "level"),
        ("0 0 0.285", "0 0 0.6", "its feet at z = 0"),
        ("0.285  1 0 0 0", "0.285  1 1 0 0", "z axis points up"),
    ],
)
def test_a_robot_that_the_reward_would_misjudge_is_refused(old, new, message, tmp_path):
    with pytest.raises(EnvError, match=message):
        Quadruped(xml_file=edited(tmp_path, (old, new)))


def test_the_order_of_the_feet_must_pair_them_diagonally():
    assert standing(feet=["FL", "FR", "RL", "RR"])[1][4]["is_success"]
    with pytest.raises(EnvError, match="feet in the order front right"):
        Quadruped(feet=["FR", "RR", "RL", "FL"])
    with pytest.raises(EnvError, match="four geoms"):
        Quadruped(feet=["FR"] * 4)


@pytest.mark.parametrize(
    ("actuator", "limits"),
    [
        ('<motor forcerange="-30 30"', [23.7, 23.7, 30]),
        ('<intvelocity actrange="-1 1" forcerange="-30 30"', [30, 30, 30]),
    ],
)
def test_a_servo_keeps_the_tightest_torque_limit(actuator, limits, tmp_path):
    task = Quadruped(xml_file=edited(tmp_path, ("<motor", actuator)))
    assert task.model.actuator_forcerange[:3, 1].tolist() == limits
