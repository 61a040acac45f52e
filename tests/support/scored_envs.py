"""Envs on which a careless score would be wrong."""

from pathlib import Path

import gymnasium as gym
import numpy as np

from pipeline.envs.episode_info import FAILED_KEY


class Blank(gym.Env):
    """Shows nothing."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), *self.outcome(action)


class Laps(Blank):
    """One episode in four finishes, with `lap`. The others give `other`, or nothing."""

    def __init__(self, lap=8.0, other=None):
        self.lap, self.other, self.played = lap, other, 0

    def outcome(self, action):
        self.played += 1
        value = self.lap if self.played % 4 == 0 else self.other
        return 1.0, True, False, {} if value is None else {"lap": float(value)}


class Ratchet(Blank):
    """Opens after two changes of action, which a greedy agent that sees nothing never makes."""

    def __init__(self, cost=1.0):
        self.cost = cost

    def outcome(self, action):
        if self.steps == 1:
            self.changes, self.last = 0, action
        self.changes += int(action != self.last)
        self.last = action
        is_open = self.changes == 2
        return -self.cost, is_open, False, {"is_success": is_open}


class Rickety(Blank):
    """Costs 2 a step. Every `period`th episode that is played blows up in its third step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, period=2, render_mode=None):
        self.period, self.render_mode, self.played = period, render_mode, 0

    def outcome(self, action):
        self.played += self.steps == 1
        failed = self.steps == 3 and self.period and self.played % self.period == 0
        return -2.0, False, bool(failed), {"is_success": True, FAILED_KEY: bool(failed)}

    def render(self):
        return np.full((16, 16, 3), 20 * self.steps, np.uint8)


class Treacherous(Blank):
    """Pays a random amount, once it has raised as often as the file `crashes` says."""

    def outcome(self, action):
        if left := int(Path("crashes").read_text()):
            Path("crashes").write_text(str(left - 1))
            raise OSError("the simulator is gone")
        return self.np_random.random(), True, False, {}


class Toll(Blank):
    """The fine comes too late for a few steps to show it."""

    def __init__(self, fine=5, **held):
        self.fine = fine
        vars(self).update(held)

    def outcome(self, action):
        return -self.fine if self.steps == 25 else float(action), self.steps == 25, False, {}


for env, limit in ((Laps, None), (Ratchet, 30), (Rickety, 10), (Treacherous, None)):
    gym.register(f"{env.__name__}-v0", f"{__name__}:{env.__name__}", max_episode_steps=limit)
