"""`env_manager=batched`: a `MujocoTask`'s simulations, stepped on MuJoCo's native threads."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from mujoco.batch import SimulationError

from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe
from pipeline.envs.mujoco.choice import make_task, why_not_batched
from pipeline.envs.mujoco.stock import StockTask
from pipeline.envs.source import EnvSource, attributed_to, call_method
from pipeline.errors import ConfigError, EnvError
from pipeline.spaces.layout import Layout, take_rows
from pipeline.spaces.observations import Arrays
from pipeline.system.machine import available_cores
from pipeline.system.seeding import derive_seed


class BatchedManager(EnvManager):
    """Uses seeds as single envs would, so their episodes begin alike."""

    runs_gymnasium_envs = False

    def __init__(self, setup: ManagerSetup) -> None:
        super().__init__(setup)
        threads, cores = setup.config.threads, available_cores()
        self._threads = min(threads or cores, self.count)
        # A thread that must wait for the learner's core holds up both the step and the learner.
        self._threads_beside_learner = min(threads or max(1, cores - 1), self.count)
        self._learner_is_busy, self._rows = setup.learner_is_busy, np.arange(self.count)
        self._name, self._random = f"The {self.ids.role} task", GlobalRandom(1)
        with attributed_to(self._name, "construction"), self._random.only(self.ids.seed):
            self._task = make_task(setup.source)
            self._task._allocate(self.count, self._threads)
        self._obs: Arrays = {}

    @classmethod
    def probe(cls, config: Any, source: EnvSource, ids: EnvIds) -> Layout:
        if reason := why_not_batched(source):
            raise ConfigError(
                f"env_manager=batched cannot be used: {reason}. Use env_manager=subprocess."
            )
        return probe(source, ids)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self._task._state() | {"obs": self._obs}

    def close(self) -> None:
        self._task.close()

    def _reset(self) -> Arrays:
        with self._in_task("reset"):
            self._obs = self._begin_episodes(self._rows, self.episodes)
        return self._obs

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        threads = self._threads_beside_learner if self._learner_is_busy() else self._threads
        with self._in_task("step"):
            action = self.layout.codec.for_batch(actions)
            outcome = self._task._advance(action, self._rows[active], threads)
            obs = self._read(outcome.observation)
            info = self.episode_info.read_batch(outcome.info)
            counters = self._read_counters(outcome.info)
            terminated = outcome.terminated & active
            truncated = active & (self.episode_steps + 1 >= self.time_limit)
            if cut is not None:
                cut = cut & active & ~terminated & ~truncated
                truncated |= cut
            ended = self._rows[terminated | truncated]
            final_obs = take_rows(obs, ended)
            if len(ended):
                for key, first in self._begin_episodes(ended, self.episodes).items():
                    obs[key][ended] = first[ended]
        self._obs, reward = obs, np.where(active, outcome.reward, 0)
        valid = active.copy()
        return Step(obs, reward, terminated, truncated, final_obs, valid, counters, cut, info)

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        if "actions" in state:
            return self._replay(state["actions"])
        if "task" not in state:  # the first release's, for its five tasks
            obs = self.layout.cast({self.layout.keys[0]: state["obs"]})
            state = state | {"task": {"x": state["x"]}, "obs": obs}
        self._repeat_calls(0)
        self._task._load_state(state)
        self._obs = state["obs"]
        return self._obs

    def _replay(self, history: np.ndarray) -> Arrays | None:
        """`env_manager=auto` saved this run while it had single envs."""
        if len(history) < self.episode_steps.max():
            return None
        for left in range(len(history), -1, -1):  # steps until the saved one
            self._begin_episodes(self._rows[self.episode_steps == left], self.episodes - 1)
            if left:
                action = self.layout.codec.for_batch(history[-left])
                self._task._advance(action, self._rows[self.episode_steps >= left], self._threads)
        self._obs = self._read(self._task.observe(self._task.sim))
        return self._obs

    def _call(self, name: str, args: tuple) -> list[Any]:
        """One task stands for all the envs, so it is called once."""
        if isinstance(self._task, StockTask) or hasattr(gym.Env, name):
            raise EnvError(f"call_envs('{name}') needs single envs: use env_manager=subprocess.")
        with self._in_task(name):
            return [call_method(functools.partial(getattr, self._task), name, args)] * self.count

    @contextlib.contextmanager
    def _in_task(self, action: str) -> Iterator[None]:
        with attributed_to(self._name, action), self._seeded():
            try:
                yield
            except SimulationError as error:
                raise EnvError(f"{self.ids.name(error.ids[0])} failed: {error}") from None

    def _seeded(self) -> contextlib.AbstractContextManager:
        """Whatever generator the task draws from, a resumed run gets the same numbers."""
        if isinstance(self._task, StockTask):  # they draw from none, and seeding is slow
            return contextlib.nullcontext()
        counts = int(self.episodes.sum()), int(self.steps.sum())
        seed = derive_seed(self.ids.seed, self.ids.role, self.ids.indices.start, *counts)
        self._task.np_random = np.random.default_rng(seed)
        return self._random.only(seed)

    def _begin_episodes(self, rows: np.ndarray, episodes: np.ndarray) -> Arrays:
        seeds = (self.ids.episode_seed(row, int(episodes[row])) for row in rows.tolist())
        self._task._begin_episodes(rows, map(np.random.default_rng, seeds))
        return self._read(self._task.observe(self._task.sim))

    def _read(self, observation: Any) -> Arrays:
        return self.layout.cast(self.layout.read(observation, batch=(self.count,)))
