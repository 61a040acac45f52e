"""The user's code behind some fixtures. Like them, it must never change."""

import gymnasium as gym
import numpy as np

import pipeline


class Homing(gym.Env):
    """A point that is paid for staying near 0, against a wind."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-2, 2, (1,))

    def __init__(self, wind=0.0):
        self.wind = wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1)
        return self.observe(), {}

    def step(self, action):
        self.position += 0.2 * float(action[0]) + self.wind
        return self.observe(), -abs(self.position), False, False, {}

    def observe(self):
        return np.float32([self.position, np.sin(3 * self.position)])

    def add_wind(self, amount):
        self.wind += amount
        return self.wind


def make_homing():
    return gym.wrappers.TimeLimit(Homing(wind=0.05), 7)


class Storm(pipeline.Callback):
    """Each update adds more wind than the one before."""

    updates = 0

    def on_update(self, run, metrics):
        self.updates += 1
        run.log({"wind": np.mean(run.call_envs("add_wind", 0.01 * self.updates))})

    def state_dict(self):
        return {"updates": self.updates}

    def load_state_dict(self, state):
        self.updates = state["updates"]


class Cart(pipeline.MujocoTask):
    """Each episode has its own goal and damping, and effort adds up within it."""

    xml_file = "rail.xml"
    frame_skip = 2

    def setup(self, sim):
        self.goal = np.zeros(sim.nsim)
        self.effort = np.zeros(sim.nsim)

    def reset_state(self, sim, row, rng):
        self.goal[row] = rng.uniform(-1, 1)
        self.effort[row] = 0
        sim.expand("dof_damping")[row] = rng.uniform(0.5, 5)

    def observe(self, sim):
        return np.column_stack([sim.qpos, sim.qvel, self.goal, self.effort])

    def reward(self, sim, action):
        self.effort += np.square(action[:, 0])
        return -abs(sim.qpos[:, 0] - self.goal) - 0.01 * self.effort


gym.register("Homing-v0", f"{__name__}:Homing", max_episode_steps=7)
gym.register("Cart-v0", f"{__name__}:Cart", max_episode_steps=7)
