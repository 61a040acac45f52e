"""An env whose best action is plain to see."""

import gymnasium as gym
from torch import nn


class Copy(gym.Env):
    """Pays up to 1 for repeating the observation, from ±1 stretched to the action's bounds."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(10, 20, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = 1 - abs((action[0] - 15) / 5 - self.shown[0])
        return self.show(), float(reward), False, False, {}

    def show(self):
        self.shown = self.np_random.uniform(-1, 1, 1).astype("f4")
        return self.shown


class WithBatchNorm(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Linear(1, 4), nn.BatchNorm1d(4))


gym.register("Copy-v0", Copy, max_episode_steps=10)
