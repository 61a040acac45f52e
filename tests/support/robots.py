"""A small `MujocoTask` that uses every hook."""

import os

import gymnasium as gym
import mujoco
import numpy as np

import pipeline


class Slider(pipeline.MujocoTask):
    """A block of random mass on a rail, pushed by noisy motors towards a goal."""

    xml_file = "slider.xml"
    frame_skip = 2
    goal_range = 0.1
    noise = 0.0
    varies = True

    def setup(self, sim):
        self.goal = np.zeros(sim.nsim)

    def reset_state(self, sim, row, rng):
        self.goal[row] = rng.uniform(-self.goal_range, self.goal_range)
        if self.varies:
            sim.expand("body_mass")[row, 1] = rng.uniform(1, 3)
            sim.expand("dof_frictionloss")[row] = rng.uniform(0, 0.1)

    def act(self, sim, action):
        self.before = sim.body("block").xpos[:, 0].copy()
        sim.ctrl = action + self.noise * (
            self.np_random.normal(size=action.shape) + np.random.rand()
        )

    def observe(self, sim):
        return {"joint": np.hstack([sim.qpos, sim.qvel]), "goal": self.goal[:, None]}

    def reward(self, sim, action):
        moved = sim.body("block").xpos[:, 0] - self.before
        return moved * np.sign(self.goal) - abs(sim.sensordata[:, 0])

    def terminated(self, sim):
        return abs(sim.qpos[:, 0] - self.goal) < 0.01

    def info(self, sim):
        return {"is_success": self.terminated(sim), "mass": sim.body("block").mass[:, 0]}

    def widen(self, goal_range):
        self.goal_range = goal_range


class SumsAll(Slider):
    def reward(self, sim, action):
        return -np.square(action).sum()


class OwnStep(Slider):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 7.0, *rest


class Stamp(pipeline.MujocoTask):
    """A ball of 2 kg on a floor that the file lacks, and an arm with a servo."""

    xml_file = "stamp.xml"
    keyframe = "home"
    action_scale = 0.5
    contact_sensor_geoms = ("arm", "ball")
    reward_weights = {"alive": 2.0, "effort": -0.5}  # noqa: RUF012

    def edit_model(self, spec):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[2, 2, 1])

    def observe(self, sim):
        return sim.qpos.copy()

    def reward(self, sim, action):
        ones = np.ones(sim.nsim)
        return {"alive": ones, "effort": 3 * ones, "bonus": 0.25 * ones}


class EditedStamp(Stamp):
    """A variable stands for an edit of the code, as it reaches other processes too."""

    def setup(self, sim):
        if "STAMP_IS_EDITED" in os.environ:
            self.reward_weights |= {"alive": 3.0, "feet/time": -1.0}

    def reward(self, sim, action):
        new = {"feet/time": sim.time} if "STAMP_IS_EDITED" in os.environ else {}
        return super().reward(sim, action) | new


for task in (Slider, SumsAll, OwnStep, Stamp, EditedStamp):
    gym.register(f"{task.__name__}-v0", f"{__name__}:{task.__name__}", max_episode_steps=20)
