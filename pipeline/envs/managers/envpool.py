"""`env_manager=envpool`: EnvPool's C++ envs, as a Gymnasium vector env."""

import importlib.util
import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pipeline.config.schema import EnvPoolManagerConfig, ManagerConfig
from pipeline.envs.managers.vector import VectorManager
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError, missing_extra
from pipeline.system.machine import available_cores


class EnvPoolManager(VectorManager):
    runs_gymnasium_envs = False
    matches_gymnasium = False

    @staticmethod
    def _make(config: ManagerConfig, source: EnvSource, count: int) -> VectorEnv:
        assert isinstance(config, EnvPoolManagerConfig)
        return EnvPoolEnv(source, config.threads or available_cores(), count)


class EnvPoolEnv(VectorEnv):
    """Left alone, EnvPool spends a step on each reset; resetting by id avoids it."""

    metadata = {"autoreset_mode": AutoresetMode.DISABLED}  # noqa: RUF012 - Gymnasium's convention

    def __init__(self, source: EnvSource, threads: int, count: int) -> None:
        if not importlib.util.find_spec("envpool"):
            raise missing_extra("env_manager=envpool", "envpool")
        import envpool

        if source.spec.id not in envpool.list_all_envs():
            raise ConfigError(f"EnvPool has no {source.spec.id}. Use env_manager=subprocess.")
        if source.wrappers:
            raise ConfigError("env_manager=envpool cannot apply env.wrappers.")
        for name in source.kwargs.keys() - envpool.make_spec(source.spec.id).config._fields:
            raise ConfigError(f"env_manager=envpool cannot honour env.kwargs.{name}.")
        self._id = source.spec.id
        self.num_envs = count
        self._options = {"num_envs": count, "num_threads": min(threads, count), **source.kwargs}
        if source.spec.max_episode_steps:
            self._options["max_episode_steps"] = source.spec.max_episode_steps
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if options is None:
            self._start(seed or 0)
            self._obs, _ = self._pool.reset()
        else:
            rows = np.flatnonzero(options["reset_mask"])
            self._obs[rows] = self._pool.reset(rows)[0]
        return self._obs, {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self._obs, reward, terminated, truncated, info = self._pool.step(actions)
        return self._obs, reward, terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self._pool = None

    def _start(self, seed: int) -> None:
        """Make a new pool, as a pool takes seeds only then.

        Each env gets its own. Given one seed, EnvPool would use `seed + i`, and runs would overlap.
        """
        import envpool

        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=self.num_envs).tolist()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*precision lowered")
            self._pool = envpool.make_gymnasium(self._id, seed=seeds, **self._options)
            self.single_observation_space = self._pool.observation_space
            self.single_action_space = self._pool.action_space
