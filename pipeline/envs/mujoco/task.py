"""A MuJoCo task written once, over arrays: for `env_manager=batched`, and as a Gymnasium env."""

import contextlib
import contextvars
import copy
import functools
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

from pipeline.envs.episode_info import FAILED_KEY, REWARD_PREFIX
from pipeline.envs.mujoco import reward_terms, robot_model
from pipeline.envs.mujoco.simulations import Simulations
from pipeline.envs.mujoco.task_simulations import TaskSimulations
from pipeline.errors import ConfigError, EnvError

if TYPE_CHECKING:  # its import chooses how MuJoCo draws
    from pipeline.envs.mujoco.film import Film

# Gymnasium's options for drawing. They are no attributes, as a task may have a `height` of its own.
_VIEW_OPTIONS = "width", "height", "camera_name", "camera_id", "default_camera_config"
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
    keyframe: str | int | None = None  # episodes start from it, and actions are offsets from it
    action_scale: float | Sequence[float] | None = None  # a control's offset at an action of 1
    contact_sensor_geoms: Sequence[str] = ()  # names, for `contact_forces`
    reward_weights: Mapping[str, float] = {}  # of the terms of `reward`; 1 for those left out
    dt = _StepDuration()  # seconds for each action; an array if the simulations' timesteps differ

    metadata = {"render_modes": ["rgb_array", "human"]}  # noqa: RUF012 - Gymnasium's convention
    _simulations: type[Simulations] = TaskSimulations

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled, as with gains, sensors or a floor."""

    def setup(self, sim: Any) -> None:
        """Make arrays of your own, with `sim.nsim` rows."""

    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        """Begin an episode in one simulation, which is at the keyframe or the XML file's pose."""

    def after_reset(self, sim: Any, rows: np.ndarray) -> None:
        """Called once body positions and sensors have followed `reset_state`."""

    def act(self, sim: Any, action: Any) -> None:
        """Called before the physics. For other actions than controls, set `action_space` too."""
        if self._keyframe_ctrl is None:
            sim.ctrl = action
            return
        scale = self._default_scale if self.action_scale is None else self.action_scale
        sim.ctrl = self._keyframe_ctrl + np.multiply(scale, action)

    def observe(self, sim: Any) -> Any:
        """An array, or a dict of arrays. It may be called twice in a step."""
        raise EnvError(f"{type(self).__name__} needs a method observe(self, sim).")

    def reward(self, sim: Any, action: Any) -> np.ndarray | Mapping[str, np.ndarray]:
        """An array, or a dict of terms to add up. Called once after each step, before the rest."""
        raise EnvError(f"{type(self).__name__} needs a method reward(self, sim, action).")

    def terminated(self, sim: Any) -> np.ndarray:
        return np.zeros(sim.nsim, bool)

    def info(self, sim: Any) -> dict[str, Any]:
        """Such as `is_success`."""
        return {}

    def contact_forces(self, sim: Any) -> np.ndarray:
        """Return the net force on each of `contact_sensor_geoms`: (nsim, geoms, 3), world axes."""
        count = len(self.contact_sensor_geoms)
        if not count:
            raise EnvError("contact_forces needs the names of geoms in contact_sensor_geoms.")
        return sim.sensordata[:, -3 * count :].reshape(sim.nsim, count, 3).copy()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        source = getattr(sys.modules.get(cls.__module__), "__file__", None)
        if "xml_file" in vars(cls) and source:
            cls.xml_file = str(Path(source).absolute().parent / cls.xml_file)

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self._view: dict[str, Any] = {}
        has_own_weights = type(self).reward_weights is not MujocoTask.reward_weights
        self._needs_terms = "reward_weights" in options and not has_own_weights
        if type(type(self).reward_weights) is dict:  # a curriculum must not change the class's
            self.reward_weights = copy.copy(self.reward_weights)
        for name, value in options.items():
            self._set_option(name, value)
        kind, count, threads = _batch_size.get()
        if kind is type(self):
            _batch_size.set(_NO_BATCH)
        else:
            count = threads = 1
        self.render_mode = render_mode
        self.model = self._load_model()
        self._find_keyframe()
        self._choose_offsets()
        self._allocate(count, threads)
        self.metadata = self.metadata | {"render_fps": round(1 / np.ravel(self.dt)[0])}
        if not hasattr(self, "action_space"):
            self.action_space = self._default_action_space()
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

        return Film(self.sim, **self._view)

    def find_reward_keys(self) -> tuple[str, ...]:
        """Take a step, and return the keys of `info` that hold the terms of the reward."""
        space = copy.deepcopy(self.action_space)
        space.seed(0)
        try:
            info = self._advance(_as_batch(space.sample()), np.arange(1), threads=1).info
        except ConfigError:
            raise
        except Exception:  # perhaps at a forbidden action. If it is a fault, the run will report it
            return ()
        return tuple(key for key in info if str(key).startswith(REWARD_PREFIX))

    def _set_option(self, name: str, value: Any) -> None:
        kind = type(self)
        if name in _VIEW_OPTIONS and not hasattr(kind, name):
            self._view[name] = value
        elif name == "reward_weights" and isinstance(self.reward_weights, Mapping):
            self.reward_weights = reward_terms.merged_weights(self.reward_weights, value)
        elif name == "xml_file" or not (name == "dt" or callable(getattr(kind, name, callable))):
            setattr(self, name, value)
        else:
            raise TypeError(f"{kind.__name__} got an unexpected keyword argument '{name}'")

    def _find_keyframe(self) -> None:
        keyframe = self.keyframe
        if not isinstance(type(self).keyframe, str | numbers.Integral | property | None):
            keyframe = None  # the task keeps something of its own there, such as a pose
        self._keyframe_id = robot_model.find_keyframe(self.model, keyframe)

    def _choose_offsets(self) -> None:
        """Make actions offsets from the keyframe, unless the task gives them its own meaning."""
        kind = type(self)
        has_own_actions = kind.act is not MujocoTask.act or kind.step is not MujocoTask.step
        has_keyframe = self._keyframe_id != robot_model.NO_KEYFRAME
        has_scale = self.action_scale is not None
        if has_scale and not has_own_actions:
            if not has_keyframe:
                raise EnvError(
                    "action_scale scales offsets from a keyframe, so set keyframe too. If the "
                    "task has its own use for that attribute, rename it."
                )
            robot_model.require_scale(self.model, self.action_scale)
        self._keyframe_ctrl: np.ndarray | None = None
        if has_keyframe and (has_scale or not has_own_actions):
            self._keyframe_ctrl = robot_model.holding_controls(self.model, self._keyframe_id)
            self._default_scale = robot_model.default_scale(self.model, self._keyframe_ctrl)

    def _default_action_space(self) -> spaces.Box:
        if self._keyframe_ctrl is not None:
            return spaces.Box(-1, 1, (self.model.nu,), np.float32)
        limited = self._first_value("actuator_ctrllimited").astype(bool)[:, None]
        bounds = np.where(limited, self._first_value("actuator_ctrlrange"), [-np.inf, np.inf])
        return spaces.Box(*bounds.T.astype(np.float32))

    def _first_value(self, name: str) -> np.ndarray:
        """Of a model field that the task has edited, as the first simulation has it."""
        values = getattr(self.model, name)
        return self.sim.varied[name][0] if np.isnan(values).any() else values

    def _load_model(self) -> mujoco.MjModel:
        if not hasattr(self, "xml_file"):
            raise EnvError(f"{type(self).__name__} needs an attribute xml_file.")
        return robot_model.load_model(self.xml_file, self._edit_spec)

    def _edit_spec(self, spec: mujoco.MjSpec) -> None:
        self.edit_model(spec)
        robot_model.add_contact_sensors(spec, self.contact_sensor_geoms)

    # The rest serves `env_manager=batched` too, which runs many simulations in one task.

    def _allocate(self, count: int, threads: int) -> None:
        self.sim: Any = self._simulations(self.model, count, threads)
        self.setup(self.sim)
        self.sim.settings_changed()
        self._begin_episodes(np.arange(count), map(np.random.default_rng, range(count)))

    def _begin_episodes(self, rows: np.ndarray, generators: Iterable[np.random.Generator]) -> None:
        sim = self.sim
        sim.restart(rows, self._keyframe_id)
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
            reward, terms = self._reward_and_terms(action)
            terminated = self._one_each(self.terminated(sim), "terminated", bool)
            info = self.info(sim)
            if terms:
                info = {**info, **{REWARD_PREFIX + name: term for name, term in terms.items()}}
            return Outcome(self.observe(sim), reward, terminated, info, failed)

    def _reward_and_terms(self, action: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        reward = self.reward(self.sim, action)
        if not isinstance(reward, Mapping):
            if self._needs_terms:
                raise ConfigError("reward_weights needs a reward that returns a dict of terms.")
            return self._one_each(reward, "reward", np.float64), {}
        terms = {str(name): self._term(name, values) for name, values in reward.items()}
        declared = type(self).reward_weights
        if isinstance(declared, Mapping) and terms.keys() <= self.reward_weights.keys():
            # No term is left for a misspelt name to have meant, so these are just absent for now.
            terms |= {name: np.zeros(self.sim.nsim) for name in declared if name not in terms}
        terms = reward_terms.weighted(terms, self.reward_weights)
        return functools.reduce(np.add, terms.values()), terms

    def _term(self, name: object, values: object) -> np.ndarray:
        if type(values) in (int, float):  # a constant. NumPy's scalars come from a mistaken sum
            return np.full(self.sim.nsim, values, np.float64)
        return self._one_each(values, f"reward, for '{name}',", np.float64)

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
