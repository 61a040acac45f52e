"""`env_manager=batched`: a `MujocoTask`'s simulations, stepped on MuJoCo's native threads."""

import contextlib
import functools
import random
import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from mujoco.batch import SimulationError

from pipeline.config.schema import BatchedManagerConfig, ManagerConfig
from pipeline.envs.calls.log import Call
from pipeline.envs.episode_info import OLD_TIME_LIMIT_KEY, true_in
from pipeline.envs.findings import Findings
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe
from pipeline.envs.managers.thread_choice import ThreadChoice
from pipeline.envs.mujoco.choice import make_task, why_not_batched
from pipeline.envs.mujoco.stock import StockTask
from pipeline.envs.mujoco.task import Outcome
from pipeline.envs.mujoco.task_state import TaskState
from pipeline.envs.source import EnvSource, attributed_to, call_method
from pipeline.errors import ConfigError, EnvError
from pipeline.migrations.mujoco_tasks import upgrade_task_state
from pipeline.spaces.layout import take_rows
from pipeline.spaces.observations import Arrays
from pipeline.system.flags import all_set, any_set
from pipeline.system.machine import available_cores
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed

_ATTRIBUTE_METHODS = "get_wrapper_attr", "has_wrapper_attr", "set_wrapper_attr"


class BatchedManager(EnvManager):
    """Uses seeds as single envs would, so their episodes begin alike."""

    state_kind = "batched"
    runs_gymnasium_envs = False
    replay_limit = "the task keeps state elsewhere than on self and in its simulations"

    def __init__(self, setup: ManagerSetup[BatchedManagerConfig]) -> None:
        super().__init__(setup)
        threads = setup.config.threads
        cores = available_cores()
        self._threads = min(threads or cores, self.count)
        # A thread that must wait for the learner's core holds up both the step and the learner.
        self._threads_beside_learner = min(threads or max(1, cores - 1), self.count)
        self._thread_choice = None if threads else ThreadChoice(self._threads)
        self._learner_is_busy = setup.learner_is_busy
        self._rows = np.arange(self.count)
        self._name = f"The {self.ids.role} task"
        self._random = GlobalRandom(1)
        with attributed_to(self._name, "construction"), self._random.afresh(self.ids.seed):
            self._task = make_task(setup.source, self.count, self._threads)
            self._state = TaskState(self._task)
        self._callee = self._task
        self._obs: Arrays = {}
        self._obs_is_current = False  # no call may have changed what the task would observe

    @classmethod
    def probe(cls, config: ManagerConfig, source: EnvSource, ids: EnvIds) -> Findings:
        if reason := why_not_batched(source):
            raise ConfigError(
                f"env_manager=batched cannot be used: {reason}. Use env_manager=subprocess."
            )
        return probe(source, ids)

    def call(self, name: str, args: tuple) -> tuple[list[Any], Call]:
        answer = super().call(name, args)
        self._obs_is_current = False
        with self._in_task(name):
            self._task.sim.settings_changed()
        return answer

    def close(self) -> None:
        self._task.close()

    def _reset(self) -> Arrays:
        with self._in_task("reset"):
            self._obs = self._begin_episodes(self._rows)
        self._obs_is_current = True
        return self._obs

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        all_are_active = all_set(active)
        rows = self._rows if all_are_active else self._rows[active]
        with self._in_task("step"):
            outcome = self._advance(self.layout.codec.for_batch(actions), rows)
            obs = self._read(outcome.observation)
            info = None
            if self.episode_info.is_in(outcome.info):
                info = self.episode_info.read_batch(outcome.info)
            counters = self._read_counters(outcome.info)
            valid = active & ~outcome.failed
            terminated = outcome.terminated & valid
            truncated = valid & (self.episode_steps >= self.time_limit - 1)
            if OLD_TIME_LIMIT_KEY in outcome.info:
                timed_out = terminated & true_in(outcome.info, OLD_TIME_LIMIT_KEY, self.count)
                terminated &= ~timed_out
                truncated |= timed_out
            if cut is not None:
                cut = cut & valid & ~terminated & ~truncated
                truncated |= cut
            ended = terminated | truncated
            final_obs = take_rows(obs, ended)
            over = ended | outcome.failed
            if any_set(over):
                for key, first in self._begin_episodes(self._rows[over]).items():
                    obs[key][over] = first[over]
        self._obs = obs
        self._obs_is_current = all_are_active
        reward = outcome.reward if all_set(valid) else np.where(valid, outcome.reward, 0)
        if counters is not None:
            counters[outcome.failed] = 0
        return Step(
            obs=obs,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            final_obs=final_obs,
            valid=valid,
            counters=counters,
            cut=cut,
            info=info,
            failed=outcome.failed,
        )

    def _advance(self, action: object, rows: np.ndarray) -> Outcome:
        """Step the task on as many threads as are free and pay."""
        choice = self._thread_choice
        threads = self._threads if choice is None else choice.threads
        if self._learner_is_busy():
            return self._task._advance(action, rows, min(threads, self._threads_beside_learner))
        started = time.perf_counter()
        outcome = self._task._advance(action, rows, threads)
        if choice is not None:
            choice.add(time.perf_counter() - started)
        return outcome

    def _save(self) -> dict[str, Any]:
        with attributed_to(self._name, "saving"):
            task = self._state.state_dict()
        return {"task": task, "obs": self._obs, "obs_is_current": self._obs_is_current}

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        self._repeat_calls(0)
        if not self._load_task(state["task"]):
            return None
        self._obs = state["obs"]
        self._obs_is_current = state["obs_is_current"]
        if not self._obs_is_current:
            return self._obs
        observed = self._observe_again()
        self._load_task(state["task"])  # `observe` may have changed it
        return observed or self._obs

    def _restore_between_episodes(self, state: dict[str, Any]) -> None:
        self._repeat_calls(0)
        if not self._load_task(state["task"]):
            logger.warning(f"The run will differ from an uninterrupted one: {self.replay_limit}.")

    def _load_task(self, state: dict[str, Any]) -> bool:
        """Load the task's state, and return whether all of it came back."""
        with attributed_to(self._name, "loading"):
            state = upgrade_task_state(state, self._task, self._state.first_weights)
            lost = self._state.load_state_dict(state)
        if lost:
            self.replay_limit = (
                f"a checkpoint cannot hold {', '.join(lost[:3])}. Keep such state in arrays, "
                "containers or plain classes of your own"
            )
        return not lost

    def _observe_again(self) -> Arrays | None:
        """Observe the loaded task, for the collector to compare with the saved observation.

        Returns None if `observe` does not repeat itself, as it draws noise or keeps state.
        """
        with self._in_task("observe"):
            untouched = self._next_draws()
        with self._in_task("observe"):
            before = self._state.attributes()
            first = self._read(self._task._observe())
            is_noisy = self._next_draws() != untouched
            keeps_state = not _same_trees(before, self._state.attributes())
            repeats = _same_trees(first, self._read(self._task._observe()))
        return first if repeats and not (is_noisy or keeps_state) else None

    def _next_draws(self) -> tuple[float, ...]:
        return self._task.np_random.random(), np.random.random(), random.random()

    def _call(self, name: str, args: tuple) -> list[Any]:
        """One task stands for all the envs, so it is called once."""
        is_foreign = isinstance(self._task, StockTask) or hasattr(gym.Env, name)
        if is_foreign and name not in _ATTRIBUTE_METHODS:
            raise EnvError(f"call_envs('{name}') needs single envs: use env_manager=subprocess.")
        with self._in_task(name):
            return [call_method(functools.partial(getattr, self._task), name, args)] * self.count

    def _fault(self, row: int, what: str) -> EnvError:
        error = super()._fault(row, what)
        if "NaN" in what and (reason := self._task.sim.why_nan()):
            return EnvError(f"{error} Perhaps because {reason}, or use env_manager=subprocess.")
        return error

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
        episodes = int(self.episodes.sum())
        steps = int(self.steps.sum())
        seed = derive_seed(self.ids.seed, self.ids.role, self.ids.indices.start, episodes, steps)
        self._task.np_random = np.random.default_rng(seed)
        return self._random.afresh(seed)

    def _begin_episodes(self, rows: np.ndarray) -> Arrays:
        seeds = (self.ids.episode_seed(row, int(self.episodes[row])) for row in rows.tolist())
        self._task._begin_episodes(rows, map(np.random.default_rng, seeds))
        return self._read(self._task._observe())

    def _read(self, observation: object) -> Arrays:
        return self.layout.cast(self.layout.read(observation, batch=(self.count,)))


def _same_trees(first: object, second: object) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True
