"""Envs with Dict observations, of which a network may read only some keys."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

_RANGES = {"secret": (0, 1), "action_mask": (0, 2), "image": (0, 256)}


class Privileged(gym.Env):
    """Pays the secret at each step, and a little more for an action that follows the sensor."""

    def __init__(self, continuous=True, masked=False):
        fields = {"sensor": spaces.Box(-1, 1, (2,)), "secret": spaces.Box(0, 1, (2,))}
        if masked:
            fields["action_mask"] = spaces.MultiBinary(3)
        self.observation_space = spaces.Dict(fields)
        self.action_space = spaces.Box(-1, 1, (2,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps_left = self.np_random.integers(3, 12)
        return self.observe(), {}

    def step(self, action):
        if "action_mask" in self.obs:
            assert self.obs["action_mask"][action], "a masked action"
        reward = self.obs["secret"][0] + 0.2 * self.obs["sensor"][0] * np.sum(action)
        self.steps_left -= 1
        return self.observe(), float(reward), bool(self.steps_left == 0), False, {}

    def observe(self):
        self.obs = {}
        for key, space in self.observation_space.items():
            low, high = _RANGES.get(key, (-1, 1))
            self.obs[key] = self.np_random.uniform(low, high, space.shape).astype(space.dtype)
        if "action_mask" in self.obs:
            self.obs["action_mask"][self.np_random.integers(3)] = 1
        return self.obs


class EveryKind(Privileged):
    """Also gives a window and an image, so that every key of `model` has something to act on."""

    def __init__(self, continuous=True):
        super().__init__(continuous)
        self.observation_space["window"] = spaces.Box(-1, 1, (2, 2))
        self.observation_space["image"] = spaces.Box(0, 255, (4, 4, 1), np.uint8)


def flat(continuous=True):
    return gym.wrappers.FlattenObservation(Privileged(continuous))


gym.register("FlatPrivileged-v0", f"{__name__}:flat")
gym.register("Privileged-v0", f"{__name__}:Privileged")
gym.register("EveryKind-v0", f"{__name__}:EveryKind")
