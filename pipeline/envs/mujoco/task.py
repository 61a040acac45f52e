"""A MuJoCo task written once, over arrays: for `env_manager=batched`, and as a Gymnasium env."""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

from pipeline.envs.adapters.mujoco import take_over_warnings
from pipeline.envs.episode_info import FAILED_KEY
from pipeline.envs.mujoco.simulations import Simulations
from pipeline.envs.mujoco.task_simulations import TaskSimulations
from pipeline.errors import EnvError

if TYPE_CHECKING:  # its import chooses how MuJoCo draws
    from pipeline.envs.mujoco.film import Film

_NO_BATCH: tuple[type, int, int] = object, 1, 1
_batch_size = contextvars.ContextVar("batch_size", default=_NO_BATCH)


@contextlib.contextmanager
def batched(kind: type, count: int, threads: int) -> Iterator[None]:
    """The next task of this class has `count` simulations from the start, so that its `setup`
    and its constructor run once, as those of a single env do."""
    token = _batch_size.set((kind, count, threads))
    try:
        yield
    finally:
        _batch_size.reset(token)


class Outcome(NamedTuple):
    observation: Any
    reward: np.ndarray
    terminated: np.ndarray
    info: dict[str, Any]
    failed: np.ndarray  # the simulation blew up, and the rest means nothing


class _StepDuration:
    """Unlike a property, it lets a task keep a `dt` of its own."""

    def __get__(self, task: "MujocoTask | None", owner: type) -> Any:
        return self if task is None else task.sim.timestep() * task.frame_skip


class MujocoTask(gym.Env):
    """Set `xml_file`, and override `observe` and `reward`. Any class attribute is an option.

    `sim` is a `mujoco.batch.Batch`: each of its fields, and each array that a method returns, has
    a row for each simulation. What you keep on `self` is saved in checkpoints.
    """

    xml_file: str  # relative to the file that defines the class
    frame_skip = 5  # physics steps for each action
    dt = _StepDuration()  # seconds for each action; an array if the simulations' timesteps differ

    metadata = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012 - Gymnasium's convention
    _simulations: type[Simulations] = TaskSimulations

    def setup(self, sim: Any) -> None:
        """Make arrays of your own, with `sim.nsim` rows."""

    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        """Begin an episode in one simulation, which is at the XML file's pose."""

    def after_reset(self, sim: Any, rows: np.ndarray) -> None:
        """Called once body positions and sensors have followed `reset_state`."""

    def act(self, sim: Any, action: Any) -> None:
        """Called before the physics. For other actions than controls, set `action_space` too."""
        sim.ctrl = action

    def observe(self, sim: Any) -> Any:
        """An array, or a dict of arrays. It may be called twice in a step."""
        raise EnvError(f"{type(self).__name__} needs a method observe(self, sim).")

    def reward(self, sim: Any, action: Any) -> np.ndarray:
        """Called once after each step, before `terminated`, `info` and `observe`."""
        raise EnvError(f"{type(self).__name__} needs a method reward(self, sim, action).")

    def terminated(self, sim: Any) -> np.ndarray:
        return np.zeros(sim.nsim, bool)

    def info(self, sim: Any) -> dict[str, Any]:
        """Such as `is_success`."""
        return {}

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        source = getattr(sys.modules.get(cls.__module__), "__file__", None)
        if "xml_file" in vars(cls) and source:
            cls.xml_file = str(Path(source).absolute().parent / cls.xml_file)

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        for name, value in options.items():
            is_option = not callable(getattr(type(self), name, callable)) and name != "dt"
            if not (is_option or name == "xml_file"):
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument '{name}'"
                )
            setattr(self, name, value)
        kind, count, threads = _batch_size.get()
        if kind is type(self):
            _batch_size.set(_NO_BATCH)
        else:
            count = threads = 1
        self.render_mode = render_mode
        self.model = self._load_model()
        self._allocate(count, threads)
        self.metadata = self.metadata | {"render_fps": round(1 / np.ravel(self.dt)[0])}
        if not hasattr(self, "action_space"):
            limited = self._first_value("actuator_ctrllimited").astype(bool)[:, None]
            bounds = np.where(limited, self._first_value("actuator_ctrlrange"), [-np.inf, np.inf])
            self.action_space = spaces.Box(*bounds.T.astype(np.float32))
        if not hasattr(self, "observation_space"):
            self.observation_space = _space_of(self._observe(), count)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._begin_episodes(np.arange(1), [self.np_random])
        return _first_row(self._observe()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self._advance(_as_batch(action), np.arange(1), threads=1)
        if self.render_mode == "human":
            self.render()
        if outcome.failed[0]:
            return _first_row(outcome.observation), 0.0, False, True, {FAILED_KEY: True}
        reward, terminated = float(outcome.reward[0]), bool(outcome.terminated[0])
        return _first_row(outcome.observation), reward, terminated, False, _first_row(outcome.info)

    def render(self) -> Any:
        return self._film.render(self.render_mode)

    def close(self) -> None:
        if "_film" in vars(self):
            self.mujoco_renderer.close()
        self.sim.close()

    @property
    def mujoco_renderer(self) -> Any:
        return self._film.renderer

    @functools.cached_property
    def _film(self) -> "Film":
        from pipeline.envs.mujoco.film import Film

        return Film(self.sim)

    def _first_value(self, name: str) -> np.ndarray:
        """Of a model field that the task has edited, as the first simulation has it."""
        values = getattr(self.model, name)
        return self.sim.varied[name][0] if np.isnan(values).any() else values

    def _load_model(self) -> mujoco.MjModel:
        if not hasattr(self, "xml_file"):
            raise EnvError(f"{type(self).__name__} needs an attribute xml_file.")
        take_over_warnings()
        try:
            return mujoco.MjModel.from_xml_path(str(Path(self.xml_file).expanduser()))
        except ValueError as error:
            raise EnvError(f"MuJoCo cannot load {self.xml_file}. {error}".strip()) from None

    # The rest serves `env_manager=batched` too, which runs many simulations in one task.

    def _allocate(self, count: int, threads: int) -> None:
        self.sim: Any = self._simulations(self.model, count, threads)
        self.setup(self.sim)
        self.sim.settings_changed()
        self._begin_episodes(np.arange(count), map(np.random.default_rng, range(count)))

    def _begin_episodes(self, rows: np.ndarray, generators: Iterable[np.random.Generator]) -> None:
        sim = self.sim
        sim.restart(rows)
        for row, rng in zip(rows.tolist(), generators, strict=True):
            with sim.resetting(row):
                self.reset_state(sim, row, rng)
        sim.settle(rows)
        with sim.running_hooks(is_step=False):
            self.after_reset(sim, rows)
        self._require_same_model()

    def _observe(self) -> Any:
        with self.sim.running_hooks(is_step=False):
            return self.observe(self.sim)

    def _advance(self, action: Any, rows: np.ndarray, threads: int) -> Outcome:
        sim = self.sim
        before = sim.state.copy()
        with sim.running_hooks(is_step=True):
            self.act(sim, action)
            self._require_same_model()
            sim.advance(rows, self.frame_skip, threads)
            failed = sim.undo_failures(rows, before)
            reward = self._one_each(self.reward(sim, action), "reward", np.float64)
            terminated = self._one_each(self.terminated(sim), "terminated", bool)
            info = self.info(sim)
            return Outcome(self.observe(sim), reward, terminated, info, failed)

    def _require_same_model(self) -> None:
        if self.model is not self.sim.model:
            raise EnvError(
                f"{type(self).__name__} has replaced self.model, but the simulations keep the one "
                "from xml_file. Change the fields of self.model, or give another xml_file."
            )

    def _one_each(self, values: Any, method: str, dtype: type) -> np.ndarray:
        """A sum that lacks `axis=1` would give every simulation the total of all."""
        if np.shape(values) != (self.sim.nsim,):
            raise EnvError(
                f"{type(self).__name__}.{method} must return one value for each simulation, with "
                f"shape ({self.sim.nsim},), but its shape is {np.shape(values)}."
            )
        return np.array(values, dtype)


def _space_of(batch: Any, count: int) -> spaces.Space:
    if isinstance(batch, Mapping):
        return spaces.Dict({key: _space_of(item, count) for key, item in batch.items()})
    if np.shape(batch)[:1] != (count,):
        raise EnvError(
            f"observe must return a row for each simulation, but for {count} of them its shape is "
            f"{np.shape(batch)}."
        )
    return spaces.Box(-np.inf, np.inf, np.shape(batch)[1:], np.float64)


def _first_row(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _first_row(item) for key, item in batch.items()}
    return np.array(batch)[0] if np.ndim(batch) else batch  # a copy: the next step changes `sim`


def _as_batch(action: Any) -> Any:
    if isinstance(action, Mapping):
        return {key: _as_batch(item) for key, item in action.items()}
    return tuple(map(_as_batch, action)) if isinstance(action, tuple) else np.asarray(action)[None]
