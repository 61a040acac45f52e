"""`env_manager=batched`: a locomotion task's simulations, stepped on MuJoCo's native threads."""

import contextlib
import functools
import inspect
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from pipeline.envs.managers.group import probe
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.mujoco.locomotion import TASKS, Locomotion
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError, EnvError
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Arrays
from pipeline.system.machine import available_cores, require_memory

_OTHER_MANAGER = "Use env_manager=subprocess."


class BatchedManager(EnvManager):
    """Takes its model and options from a real Gymnasium env, and uses seeds as that env would."""

    runs_gymnasium_envs = False

    def __init__(self, setup: ManagerSetup) -> None:
        super().__init__(setup)
        config, source, self._learner_is_busy = setup.config, setup.source, setup.learner_is_busy
        with contextlib.closing(source.make()) as wrapped:
            env: Any = wrapped.unwrapped
        options = _options(env, source)

        @functools.cache
        def task_on(threads: int) -> Locomotion:
            needed = self.count * env.data.nbuffer
            require_memory(needed, f"{self.count:,} envs", "Lower env_num.")
            return TASKS[source.entry_point](Batch(env.model, self.count, threads, True), options)

        cores = available_cores()
        self._threads = min(config.threads or cores, self.count)
        self._threads_beside_learner = min(config.threads or max(1, cores - 1), self.count)
        self._task_on, self._task = task_on, task_on(self._threads)
        self._frame_skip, self._dt = env.frame_skip, env.dt
        self._rows = np.arange(self.count)
        # These two outlive a step. MuJoCo computes them one substep before the state that it
        # keeps, so a resumed run could not compute them again.
        self._x = np.zeros(self.count)
        self.precise_obs = self._task.observe()

    @classmethod
    def probe(cls, config: Any, source: EnvSource, ids: EnvIds) -> Layout:
        if source.entry_point not in TASKS:
            names = ", ".join(task.__name__ for task in TASKS.values())
            raise ConfigError(
                f"env_manager=batched runs only Gymnasium's own {names} (v5), not "
                f"{source.spec.id} ({source.entry_point}). {_OTHER_MANAGER}"
            )
        if source.is_wrapped:
            raise ConfigError(f"env_manager=batched cannot apply env.wrappers. {_OTHER_MANAGER}")
        return probe(source, ids)

    @property
    def _batch(self) -> Batch:
        return self._task.batch

    def state_dict(self) -> dict[str, Any]:
        own = {"physics": self._batch.state, "x": self._x, "obs": self.precise_obs}
        return super().state_dict() | {key: value.copy() for key, value in own.items()}

    def close(self) -> None:
        self._task_on = self._task = None  # type: ignore[assignment]  # ends the threads

    def _reset(self) -> Arrays:
        self._begin_episodes(self._rows)
        return self._stored(self.precise_obs)

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        if active.all():  # only a step brings an env's derived fields up to date
            self._use_free_cores()
        [controls] = self.layout.codec.decode(actions)
        self._task.ctrl[:] = controls
        rows = self._rows[active]
        try:
            self._batch.step(active, nstep=self._frame_skip)
        except SimulationError as error:
            raise EnvError(f"{self.ids.name(error.ids[0])} failed: {error}") from None
        self._task.after_step(rows)
        x = self._task.x_position()
        reward, terminated = self._task.outcome((x - self._x) / self._dt, controls)
        terminated &= active
        truncated = active & (self.episode_steps + 1 >= self.time_limit)
        if cut is not None:
            cut = cut & active & ~terminated & ~truncated
            truncated |= cut
        self._x, self.precise_obs = x, self._task.observe()
        ended = self._rows[terminated | truncated]
        final_obs = self._stored(self.precise_obs[ended])
        if len(ended):
            self._begin_episodes(ended)
        obs = self._stored(self.precise_obs)
        return Step(obs, reward * active, terminated, truncated, final_obs, active.copy(), cut=cut)

    def _use_free_cores(self) -> None:
        """A thread that must wait for the learner's core holds up both the step and the learner.

        A batch cannot change its number of threads, so the states move to one that has the
        right number. Results are the same to the last bit.
        """
        task = self._task_on(
            self._threads_beside_learner if self._learner_is_busy() else self._threads
        )
        if task is not self._task:
            task.batch.state[:] = self._batch.state
            self._task = task

    def _restore(self, state: dict[str, Any]) -> Arrays:
        self._batch.state[:] = state["physics"]
        self._x, self.precise_obs = state["x"], state["obs"]
        return self._stored(self.precise_obs)

    def _begin_episodes(self, rows: np.ndarray) -> None:
        task = self._task
        self._batch.reset(rows, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for row in rows.tolist():
            rng = np.random.default_rng(self.ids.episode_seed(row, int(self.episodes[row])))
            position, velocity = task.reset_noise(rng)
            task.qpos[row] += position
            task.qvel[row] += velocity
        self._batch.forward(rows)
        task.after_reset(rows)
        self._x, self.precise_obs = task.x_position(), task.observe()

    def _stored(self, obs: np.ndarray) -> Arrays:
        return {self.layout.keys[0]: obs.astype(np.float32)}


def _options(env: Any, source: EnvSource) -> SimpleNamespace:
    """The task's own options. Others, such as `render_mode`, belong to Gymnasium's base class."""
    parameters = inspect.signature(type(env)).parameters
    defaults = {name: item.default for name, item in parameters.items() if name != "kwargs"}
    del defaults["default_camera_config"]
    given = source.spec.kwargs | source.kwargs
    for name in given.keys() - defaults.keys():
        raise ConfigError(f"env_manager=batched cannot honour env.kwargs.{name}. {_OTHER_MANAGER}")
    return SimpleNamespace(**(defaults | given))
