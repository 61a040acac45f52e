"""A small `MujocoTask` that uses every hook."""

import gymnasium as gym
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


for task in (Slider, SumsAll, OwnStep):
    gym.register(f"{task.__name__}-v0", f"{__name__}:{task.__name__}", max_episode_steps=20)
