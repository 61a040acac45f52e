"""MuJoCo's own reports: of a simulation that blew up, and the warnings that it would print."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from pipeline.envs.episode_info import FAILED_KEY
from pipeline.system.messages import logger

if TYPE_CHECKING:  # other envs should not wait for MuJoCo's import
    import mujoco

# MuJoCo objects only at 1e10, and a blow-up may take several steps to get there.
LARGEST_SPEED = 1e6
# Of `mjtWarning`, all but the first: contacts or constraints were dropped, or a value is unsound.
FAILURE_WARNINGS = slice(1, None)


def take_over_warnings() -> None:
    """Left alone, MuJoCo prints them, and writes MUJOCO_LOG.TXT. A user's own handler stays."""
    library = sys.modules.get("mujoco")
    if library and library.get_mju_user_warning() is None:
        library.set_mju_user_warning(_on_warning)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """A context to make an env in."""
    take_over_warnings()
    yield


def imported_quietly() -> contextlib.AbstractContextManager:
    """For an env that is known to import MuJoCo as it is made."""
    importlib.import_module("mujoco")
    return quietly()


def _on_warning(message: str) -> None:
    # Gymnasium's own models use deprecated attributes, and a blow-up is reported by its step.
    if "deprecated" not in message and "simulation is unstable" not in message:
        _warn_once(message.partition(" Time = ")[0])


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(f"MuJoCo: {message}")


def reporting_failures(env: gym.Env) -> gym.Env:
    """Wraps any env that runs on an `MjData`, such as a subclass of Gymnasium's `MujocoEnv`."""
    take_over_warnings()
    return env if _data_name(env) is None else ReportFailures(env)


def copies_reporting_failures(env: VectorEnv) -> VectorEnv:
    """Those of its copies that are within reach."""
    take_over_warnings()
    if isinstance(inner := env.unwrapped, SyncVectorEnv):
        inner.envs = [reporting_failures(copy) for copy in inner.envs]
    return env


def _data_name(env: gym.Env) -> str | None:
    if library := sys.modules.get("mujoco"):
        for name in ("data", *vars(env.unwrapped)):
            if isinstance(vars(env.unwrapped).get(name), library.MjData):
                return name
    return None


class ReportFailures(gym.Wrapper):
    """After a blow-up, MuJoCo goes on from the XML file's pose, and the env pays for that pose."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._data_name = str(_data_name(env))
        self._last_observation: object = None

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._physics().warning.number[:] = 0
        result = self.env.reset(**options)
        self._last_observation = result[0]
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        data = self._physics()
        is_sound = np.abs(data.qvel).max(initial=0) < LARGEST_SPEED and np.isfinite(data.act).all()
        if is_sound and not data.warning.number[FAILURE_WARNINGS].any():
            self._last_observation = result[0]
            return result
        return self._last_observation, 0.0, False, True, {FAILED_KEY: True}

    def _physics(self) -> "mujoco.MjData":
        """Some envs make a new one for each episode."""
        return getattr(self.env.unwrapped, self._data_name)
