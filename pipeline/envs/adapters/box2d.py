"""Makes a BipedalWalker episode depend on its seed alone."""

from typing import Any

import gymnasium as gym


class FreshWorld(gym.Wrapper):
    """The env keeps one Box2D world for life, and the order in which that world solves contacts
    depends on every earlier episode. No replay of one episode could match it."""

    def reset(self, **options: Any) -> Any:
        walker: Any = self.env.unwrapped
        walker._destroy()
        walker.terrain, walker.world = None, type(walker.world)()
        return self.env.reset(**options)
