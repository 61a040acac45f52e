"""A MuJoCo task written once, over arrays: for `env_manager=batched`, and as a Gymnasium env."""

import functools
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

from pipeline.envs.mujoco.simulations import Simulations
from pipeline.errors import EnvError


class Outcome(NamedTuple):
    observation: Any
    reward: np.ndarray
    terminated: np.ndarray
    info: dict[str, Any]


class MujocoTask(gym.Env):
    """Set `xml_file`, and override `observe` and `reward`. Any class attribute is an option.

    `sim` is a `mujoco.batch.Batch`: each of its fields, and each array that a method returns, has
    a row for each simulation. Arrays and numbers that you keep on `self` are saved in checkpoints.
    """

    xml_file: str  # relative to the file that defines the class
    frame_skip = 5  # physics steps for each action

    metadata = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012 - Gymnasium's convention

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
            if name != "xml_file" and callable(getattr(type(self), name, callable)):
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument '{name}'"
                )
            setattr(self, name, value)
        self.render_mode, self.model = render_mode, self._load_model()
        self.dt = self.model.opt.timestep * self.frame_skip
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}
        self._allocate(count=1, threads=1)
        if not hasattr(self, "action_space"):
            limited = self.model.actuator_ctrllimited.astype(bool)[:, None]
            bounds = np.where(limited, self.model.actuator_ctrlrange, [-np.inf, np.inf])
            self.action_space = spaces.Box(*bounds.T.astype(np.float32))
        if not hasattr(self, "observation_space"):
            self.observation_space = _space_of(self.observe(self.sim))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._begin_episodes(np.arange(1), [self.np_random])
        return _first_row(self.observe(self.sim)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outcome = self._advance(_as_batch(action), np.arange(1), threads=1)
        if self.render_mode == "human":
            self.render()
        reward, terminated = float(outcome.reward[0]), bool(outcome.terminated[0])
        return _first_row(outcome.observation), reward, terminated, False, _first_row(outcome.info)

    def render(self) -> Any:
        renderer = self.mujoco_renderer
        if self.sim.varied:
            self.sim.get_model(0, renderer.model)
        mujoco.mj_forward(renderer.model, self.sim.get_data(0, renderer.data))
        return renderer.render(self.render_mode)

    def close(self) -> None:
        if "mujoco_renderer" in vars(self):
            self.mujoco_renderer.close()
        self.sim.close()

    @functools.cached_property
    def mujoco_renderer(self) -> Any:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        model = self.sim.get_model(0)
        size = model.vis.global_.offwidth, model.vis.global_.offheight
        return MujocoRenderer(model, mujoco.MjData(model), None, *size)

    def _load_model(self) -> mujoco.MjModel:
        if not hasattr(self, "xml_file"):
            raise EnvError(f"{type(self).__name__} needs an attribute xml_file.")
        try:
            return mujoco.MjModel.from_xml_path(str(Path(self.xml_file).expanduser()))
        except ValueError as error:
            raise EnvError(f"MuJoCo cannot load {self.xml_file}. {error}".strip()) from None

    # The rest serves `env_manager=batched` too, which runs many simulations in one task.

    def _allocate(self, count: int, threads: int) -> None:
        self.sim = Simulations(self.model, count, threads)
        self.setup(self.sim)
        self._begin_episodes(np.arange(count), map(np.random.default_rng, range(count)))

    def _begin_episodes(self, rows: np.ndarray, generators: Iterable[np.random.Generator]) -> None:
        self.sim.restart(rows)
        for row, rng in zip(rows.tolist(), generators, strict=True):
            self.reset_state(self.sim, row, rng)
        self.sim.settle(rows)
        self.after_reset(self.sim, rows)

    def _advance(self, action: Any, rows: np.ndarray, threads: int) -> Outcome:
        sim = self.sim
        self.act(sim, action)
        sim.advance(rows, self.frame_skip, threads)
        reward = self._one_each(self.reward(sim, action), "reward", np.float64)
        terminated = self._one_each(self.terminated(sim), "terminated", bool)
        info = self.info(sim)
        return Outcome(self.observe(sim), reward, terminated, info)

    def _one_each(self, values: Any, method: str, dtype: type) -> np.ndarray:
        """A sum that lacks `axis=1` would give every simulation the total of all."""
        if np.shape(values) != (self.sim.nsim,):
            raise EnvError(
                f"{type(self).__name__}.{method} must return one value for each simulation, with "
                f"shape ({self.sim.nsim},), but its shape is {np.shape(values)}."
            )
        return np.array(values, dtype)

    def _state(self) -> dict[str, Any]:
        own = {name: np.array(value) for name, value in vars(self).items() if _is_numeric(value)}
        return self.sim.state_dict() | {"task": own}

    def _load_state(self, state: dict[str, Any]) -> None:
        self.sim.load_state_dict(state)
        for name, saved in state["task"].items():
            now = getattr(self, name, None)
            if not (isinstance(now, np.ndarray) and now.shape == saved.shape):
                setattr(self, name, saved if saved.ndim else saved.item())
            elif now.flags.writeable:
                now[...] = saved  # it may be a view of one of the simulations' fields


def _is_numeric(value: Any) -> bool:
    numbers = np.ndarray | np.generic | int | float
    return isinstance(value, numbers) and np.asarray(value).dtype.kind in "biuf"


def _space_of(batch: Any) -> spaces.Space:
    if isinstance(batch, Mapping):
        return spaces.Dict({key: _space_of(item) for key, item in batch.items()})
    if np.shape(batch)[:1] != (1,):
        raise EnvError(
            "observe must return a row for each simulation, but for one simulation its shape is "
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
