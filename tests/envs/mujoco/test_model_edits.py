"""What a task writes to its model has the same effect batched and in a single env."""

import numpy as np
import pytest

from pipeline.errors import ConfigError, EnvError
from tests.support import pucks
from tests.support.rig import Rig, toy

STILL = np.zeros((4, 1), np.float32)


def rig_for(name, manager, **kwargs):
    return Rig(*toy(name, manager, module="pucks", **kwargs))


@pytest.mark.parametrize("manager", ["batched", "base"])
@pytest.mark.parametrize("name", ["HalvedInSetup", "HalvedInConstructor", "HalvedInAct"])
def test_an_edit_is_made_once_and_reaches_the_physics(name, manager):
    with rig_for(name, manager) as rig:
        rig.envs.reset()
        rig.envs.step(STILL)
        assert rig.envs.step(STILL).reward == pytest.approx([-9.81 / 2 * 0.04] * 4)


def test_a_curriculum_reaches_each_env_at_its_own_next_episode():
    rewards = {}
    for manager in ("batched", "base"):
        with rig_for("Curriculum", manager) as rig:
            rig.envs.reset()
            rig.envs.call("set_wrapper_attr", ("pull", 5.0))
            steps = [rig.envs.step(STILL + 0.5) for _ in range(8)]
            rig.envs.call("set_option", ("timestep", 0.003))
            steps += [rig.envs.step(STILL + 0.5) for _ in range(8)]
            assert rig.envs.call("dt", ())[0] == [0.006] * 4
        rewards[manager] = [step.reward for step in steps]
        assert any(0 < step.ended.sum() < 4 for step in steps)
    np.testing.assert_array_equal(rewards["batched"], rewards["base"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("SteersGravity", "self.model.opt.gravity"),
        ("ReadsItsEdit", "self.model.body_mass"),
        ("ComparesItsEdit", "depend on the others"),
        ("NewHills", "self.model.hfield_data"),
        ("OneGoalForAll", "depend on the others"),
    ],
)
def test_a_task_whose_simulations_would_mix_gets_single_envs(name, cause):
    with pytest.raises(ConfigError, match=cause):
        rig_for(name, "batched")


def test_terrain_and_a_larger_geom_hold_the_body_up():
    with rig_for("Raised", "batched") as rig:
        rig.envs.reset()
        heights = [rig.envs.step(STILL).reward for _ in range(4)][-1]
    assert heights == pytest.approx([-2 + 1 + 0.3] * 4, abs=0.01)


def test_inertia_follows_mass_until_the_task_sets_it():
    task = pucks.Puck()
    sphere = 0.4 * 0.1**2
    for mass, inertia, expected in [(6, None, 6 * sphere), (8, 0.5, 0.5), (3, 0.5, 0.5)]:
        task.sim.expand("body_mass")[0, 1] = mass
        if inertia:
            task.sim.expand("body_inertia")[0, 1] = inertia
        task.step(STILL[0])
        assert task.sim.get_model(0).body_inertia[1] == pytest.approx([expected] * 3)
    assert task.model.body_mass[1] == 2


def test_the_film_shows_the_model_as_it_is_now(monkeypatch):
    task = pucks.NewHills()
    monkeypatch.setattr(task.mujoco_renderer, "render", lambda mode: task.mujoco_renderer.model)
    task.reset(seed=3)
    task.model.geom_rgba[1] = 0.25
    shown = task.render()
    assert shown.hfield_data == pytest.approx([np.random.default_rng(3).uniform()] * 4)
    assert shown.geom_rgba[1].tolist() == [0.25] * 4


def test_another_model_in_place_of_the_first_is_refused():
    with pytest.raises(EnvError, match=r"has replaced self\.model"):
        pucks.ReplacesModel()


def test_an_option_of_a_stock_task_is_set_as_in_gymnasium():
    rewards, pushes = {}, np.ones((2, 3), np.float32)
    for manager in ("batched", "base"):
        with Rig("env=hopper", f"env_manager={manager}", "collector.env_num=2") as rig:
            rig.envs.reset()
            rig.envs.call("set_wrapper_attr", ("_ctrl_cost_weight", 100.0))
            rewards[manager] = rig.envs.step(pushes).reward
    assert rewards["batched"] == pytest.approx(rewards["base"], abs=1e-9)
    assert rewards["batched"] == pytest.approx([-299] * 2, abs=1)
