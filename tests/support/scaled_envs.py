"""Envs whose numbers come in awkward units, or with glitches."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Gauge(gym.Env):
    """Pays 1 for telling whether the needle is up. The second reading is `idle` throughout."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, unit=1.0, offset=0.0, idle=3.7, glitch=None, pay_glitch=None):
        self.unit, self.offset, self.idle = unit, offset, idle
        self.glitch, self.pay_glitch = glitch, pay_glitch
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.up = int(self.np_random.integers(2))
        return self.show(), {}

    def step(self, action):
        self.steps += 1
        reward = float(action == self.up)
        if self.pay_glitch is not None and self.steps == 20:
            reward = self.pay_glitch
        return self.show(), reward, True, False, {}

    def show(self):
        if self.glitch is not None and self.steps == 20:
            return np.full(2, self.glitch)
        return np.array([self.offset + self.unit * self.up, self.idle])


class Board(Gauge):
    """The needle is one cell of a grid: of small codes that are declared as bytes, or of flags."""

    def __init__(self, dtype="uint8"):
        super().__init__()
        self.observation_space = spaces.Box(0, 255 if dtype == "uint8" else 1, (4, 4, 2), dtype)

    def show(self):
        grid = np.full((4, 4, 2), 100 if self.observation_space.dtype == np.uint8 else 0)
        grid[3 * self.up, 1, 0] += 1
        return grid.astype(self.observation_space.dtype)


class Stateless(Gauge):
    observation_space = spaces.Dict(gauge=Gauge.observation_space, none=spaces.Box(0, 1, (0,)))

    def show(self):
        return {"gauge": super().show(), "none": np.zeros(0)}


class Cold(Gauge):
    """Reads `glitch` until it has warmed up."""

    def show(self):
        needle = self.glitch if self.steps < 3 else self.offset + self.up
        return np.array([needle, self.idle])


for env in (Gauge, Board, Stateless, Cold):
    gym.register(f"{env.__name__}-v0", env)
