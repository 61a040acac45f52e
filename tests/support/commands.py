"""The commands around a run, called in this process as their entry modules would call them."""

import importlib

import gymnasium as gym
import numpy as np

from tests.support.envs import Counter, Spaces


def call(name, *arguments):
    """A refusal raises SystemExit with its message."""
    importlib.import_module(f"entry.{name}").main([str(word) for word in arguments])


class Lamp(Counter):
    """Draws a picture of odd size, whose brightness is 20 times the count."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(self, length=10, render_mode=None, broken_at=None):
        super().__init__(length)
        self.render_mode, self.broken_at = render_mode, broken_at

    def render(self):
        if self.count != self.broken_at:
            return np.full((15, 21, 3), 20 * self.count, np.uint8)


class Mixed(Spaces):
    """Several kinds of observation and action at once."""

    def __init__(self):
        spaces = gym.spaces
        low, high = np.float32([-np.inf, 0, 10]), np.float32([np.inf, np.inf, 20])
        super().__init__(
            spaces.Dict(
                position=spaces.Box(990, 1010, (3,), np.float64),
                window=spaces.Box(-1, 1, (4, 2)),
                level=spaces.Discrete(3, start=-1),
                screen=spaces.Box(0, 255, (8, 8, 3), np.uint8),
            ),
            spaces.Tuple([spaces.Box(low, high), spaces.MultiDiscrete([3, 4], start=[-1, 5])]),
        )


for env_class in (Lamp, Mixed):
    gym.register(f"{env_class.__name__}-v0", entry_point=f"{__name__}:{env_class.__name__}")
