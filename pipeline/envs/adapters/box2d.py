"""Gymnasium's Box2D envs: their extra, and BipedalWalker episodes that depend on a seed alone."""

import importlib.util
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pipeline.errors import missing_extra


def require_box2d(spec: EnvSpec) -> EnvSpec:
    if not importlib.util.find_spec("Box2D"):
        raise missing_extra(spec.id, "box2d")
    return spec


class FreshWorld(gym.Wrapper):
    """The env keeps one Box2D world for life, and the order in which that world solves contacts
    depends on every earlier episode. No replay of one episode could match it."""

    def reset(self, **options: Any) -> Any:
        walker: Any = self.env.unwrapped
        walker._destroy()
        walker.terrain, walker.world = None, type(walker.world)()
        return self.env.reset(**options)
