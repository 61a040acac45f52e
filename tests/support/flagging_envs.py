"""Envs that say in `info` how an episode ended, singly and as Gymnasium's vector envs."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def register(cls):
    def vector(num_envs, mode="NextStep", **kwargs):
        return gym.vector.SyncVectorEnv([lambda: cls(**kwargs)] * num_envs, autoreset_mode=mode)

    gym.register(f"{cls.__name__}-v0", entry_point=cls, vector_entry_point=vector)
    return cls


@register
class Brittle(gym.Env):
    """Counts five steps. In a share of its episodes, the third blows up."""

    observation_space = spaces.Box(0, 5, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, share=1.0):
        self.share = share

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.doomed = self.np_random.random() < self.share
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.doomed and self.steps == 3:
            return np.float32([np.nan]), np.nan, False, True, {"simulation_failed": True}
        return np.float32([self.steps]), float(action), self.steps == 5, False, {}


@register
class HalfPorted(Brittle):
    """Gives old Gym's `done` as `terminated`, after two steps."""

    def __init__(self, flag):
        super().__init__(share=0)
        self.flag = flag

    def step(self, action):
        observation, reward, *_ = super().step(action)
        done = self.steps == 2
        return observation, reward, done, False, {"TimeLimit.truncated": self.flag} if done else {}
