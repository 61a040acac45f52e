"""What envs from particular libraries need, found by the module of their entry point."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from pipeline.envs.adapters import atari, box2d, mujoco


class Adapter(NamedTuple):
    """Any env may turn out to run on MuJoCo, whatever its entry point."""

    adapt_spec: Callable[[EnvSpec], EnvSpec] = lambda spec: spec
    constructing: Callable[[], contextlib.AbstractContextManager] = mujoco.quietly
    wrap: Callable[[gym.Env], gym.Env] = mujoco.reporting_failures
    wrap_vector: Callable[[VectorEnv], VectorEnv] = mujoco.copies_reporting_failures


# Gymnasium namespaces whose envs are registered by an import.
NAMESPACES: dict[str, Callable[[], None]] = {"ALE": atari.register_games}
_BY_MODULE = {  # the first match wins
    "ale_py.": Adapter(atari.with_preprocessing),
    "gymnasium.envs.box2d.bipedal_walker": Adapter(box2d.require_box2d, wrap=box2d.FreshWorld),
    "gymnasium.envs.box2d.": Adapter(box2d.require_box2d),
    "gymnasium.envs.mujoco.": Adapter(constructing=mujoco.imported_quietly),
}


def adapter_for(spec: EnvSpec) -> Adapter:
    matches = (item for name, item in _BY_MODULE.items() if str(spec.entry_point).startswith(name))
    return next(matches, Adapter())
