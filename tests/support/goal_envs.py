"""Small envs with goals, and with the faults that hindsight must notice."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Line(gym.Env):
    """Walks 0, 1, 2, ... whatever the action. The goal pays `prize`, and any other step `fee`."""

    def __init__(self, goal=99, pit=99, stops=False, prize=10.0, fee=-1.0, continuous=False):
        box = spaces.Box(-100, 100, (1,))
        self.observation_space = spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.goal = goal
        self.pit = pit
        self.stops = stops
        self.prize = prize
        self.fee = fee

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.observe(), {}

    def step(self, action):
        self.place += 1
        obs = self.observe()
        terminated = self.place == self.pit or (self.stops and self.place == self.goal)
        return obs, self.pay(obs), terminated, False, {}

    def observe(self):
        values = {
            "observation": -self.place,
            "achieved_goal": self.place,
            "desired_goal": self.goal,
        }
        return {key: np.float32([value]) for key, value in values.items()}

    def pay(self, obs):
        return float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {"cost": 1}))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where((achieved_goal == desired_goal).all(axis=-1), self.prize, self.fee)


class SaysWhenItEnds(Line):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1)


class OneGoalAtATime(Line):
    """For a batch, it gives one number without complaint."""

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.prize if np.linalg.norm(achieved_goal - desired_goal) < 0.5 else self.fee


class OnlyBatches(Line):
    """Stable-Baselines3 never asks about a single goal."""

    def pay(self, obs):
        return self.compute_reward(obs["achieved_goal"][None], obs["desired_goal"][None], [{}])[0]

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(achieved_goal[:, 0] == desired_goal[:, 0], self.prize, self.fee)


class Masked(Line):
    def action_masks(self):
        return np.array([True, False])


class OnlyCopy(Line):
    """As a simulator that holds a port from its first reset."""

    holder = None

    def reset(self, **kwargs):
        assert OnlyCopy.holder in (None, self), "the port is in use"
        OnlyCopy.holder = self
        return super().reset(**kwargs)

    def close(self):
        OnlyCopy.holder = None


class Dense(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class NeedsInfo(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - info["cost"]


class MayUseInfo(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return super().compute_reward(achieved_goal, desired_goal, info) - info.get("cost", 0)


class IgnoresItsArguments(Line):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.prize if self.place == self.goal else self.fee


class NoMethod(Line):
    compute_reward = None

    def pay(self, obs):
        return self.fee


class Bits(gym.Env):
    """The bit flipping of the hindsight paper."""

    def __init__(self, count=8):
        bits = spaces.MultiBinary(count)
        self.observation_space = spaces.Dict(achieved_goal=bits, desired_goal=bits)
        self.action_space = spaces.Discrete(count)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.action_space.n), dtype="i1")
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}, {}

    def step(self, action):
        self.bits[action] ^= 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        obs = {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}
        return obs, reward, reward == 0, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where((achieved_goal == desired_goal).all(axis=-1), 0.0, -1.0)


for kind in (Line, *Line.__subclasses__()):
    gym.register(f"Goal{kind.__name__}-v0", kind, max_episode_steps=5)
gym.register("GoalBits-v0", Bits, max_episode_steps=12)
