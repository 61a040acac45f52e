"""CartPole, which fails once in the way that a file named `fault` says."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv


class Unreliable(CartPoleEnv):
    def __init__(self, reliable: bool = False) -> None:
        super().__init__()
        self._order = None if reliable else Path("fault")

    def step(self, action: Any) -> Any:
        if self._order and self._order.exists() and (fault := self._order.read_text()):
            self._order.unlink()
            if fault == "raises":
                raise RuntimeError("The simulator has crashed.")
            {"exits": sys.exit, "dies": os.abort, "hangs": lambda: time.sleep(600)}[fault]()
        return super().step(action)


gym.register("Unreliable-v0", entry_point=Unreliable, max_episode_steps=200)
