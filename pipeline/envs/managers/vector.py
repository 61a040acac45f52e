"""`env_manager=vector`: an env that steps N copies itself, in any autoreset mode."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from pipeline.envs.episode_info import FAILED_KEY, OLD_TIME_LIMIT_KEY, true_in
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe_vector
from pipeline.envs.masks import MaskMethod, masks_in_vector_info, vector_mask_method
from pipeline.envs.source import EnvSource, attributed_to, call_method, layers
from pipeline.errors import ConfigError, EnvError
from pipeline.spaces.layout import Layout, take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays


class VectorManager(EnvManager):
    """The copies share one seed, so resuming replays every step since the last full reset.

    An env can spare us that by offering `state_dict()` and `load_state_dict(state)`.
    """

    replay_limit = "this vector env has made more than env_manager.max_replay_steps calls in all"

    def __init__(self, setup: ManagerSetup) -> None:
        super().__init__(setup)
        self._name = f"The {self.ids.role} vector env"
        self._random = GlobalRandom(1)
        self._mask_method: MaskMethod | None = None
        self._reads_info_mask = (
            setup.source.config.use_info_mask and not self.layout.ignores_info_mask
        )
        with attributed_to(self._name, "construction"), self._random.only(self.ids.seed):
            self._env: Any = self._make(setup.config, setup.source, self.count)
        self._callee = self._env
        self._mode = AutoresetMode(self._env.metadata.get("autoreset_mode", "NextStep"))
        # Other vector envs may ignore `reset_mask`, and reset every copy.
        self._resets_single_envs = self._mode is AutoresetMode.DISABLED or isinstance(
            self._env, SyncVectorEnv | AsyncVectorEnv
        )
        self._saves_itself = hasattr(self._env, "load_state_dict")
        self._history_limit = 0 if self._saves_itself else setup.config.max_replay_steps
        self._history: list[np.ndarray] | None = []
        self._cuts: dict[int, np.ndarray] = {}  # by their place in the history
        self._resetting = np.zeros(self.count, bool)  # their next step only begins an episode
        self._obs: Arrays = {}
        self._seed = 0

    @classmethod
    def probe(cls, config: Any, source: EnvSource, ids: EnvIds) -> Layout:
        with attributed_to("The vector env", "construction"):
            env = cls._make(config, source, 1)
        return probe_vector(env, source, ids)

    @staticmethod
    def _make(config: Any, source: EnvSource, count: int) -> VectorEnv:
        if source.spec.vector_entry_point is None:
            raise ConfigError(
                f"{source.spec.id} has no vector entry point: use env_manager=subprocess or base."
            )
        if source.is_wrapped:
            raise ConfigError(
                "env.wrappers apply to single envs, which env_manager=vector never makes."
            )
        return source.make_vector(count)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"seed": self._seed}
        if self._saves_itself:
            own = {"env": self._env.state_dict(), "obs": self._obs, "resetting": self._resetting}
            return state | own
        actions = None if self._history is None else np.array(self._history)
        return state | {"actions": actions, "cuts": list(self._cuts.items())}

    def close(self) -> None:
        with contextlib.suppress(
            Exception, SystemExit
        ):  # must not hide the result or an earlier error
            self._env.close()

    def _reset(self) -> Arrays:
        return self._reset_with(self.ids.episode_seed(0, int(self.episodes[0])))

    def _reset_with(self, seed: int) -> Arrays:
        self._seed, self._history, self._cuts, self._resetting = seed, [], {}, ~self._everyone
        with attributed_to(self._name, "reset"), self._random.only(seed):
            observation, info = self._env.reset(seed=seed)
            self._mask_method = vector_mask_method(self._env)
            self._obs = self._read(observation, info)
        return self._obs

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        cut = cut if self._resets_single_envs else None
        if self._history is not None and len(self._history) < self._history_limit:
            if cut is not None:
                self._cuts[len(self._history)] = cut.copy()
            self._history.append(actions.copy())
        else:
            self._history = None
        with attributed_to(self._name, "step"), self._random.only():
            raw, *outcome, info = self._env.step(self.layout.codec.for_batch(actions))
            reward, terminated, truncated = (self._per_env(values) for values in outcome)
            ended = (terminated.astype(bool) | truncated.astype(bool)) & ~self._resetting
            valid = active & ~self._resetting
            if (failed := self._flags(info, FAILED_KEY, ended)) is not None:
                failed &= ~self._resetting
                if (failed & ~ended).any():
                    raise EnvError(f"a copy with info['{FAILED_KEY}'] must also be truncated.")
                valid &= ~failed
            if (timed_out := self._flags(info, OLD_TIME_LIMIT_KEY, ended)) is not None:
                terminated = terminated.astype(bool) & ~timed_out
                truncated = truncated.astype(bool) | (timed_out & ended)
            before, self._obs = self._obs, self._read(raw, info)
            values, counters = self.episode_info.read_batch(info), self._read_counters(info)
            final_obs = take_rows(self._obs, ended & valid)
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = ended
                if failed is not None:  # until their reset, these show what may well be NaN
                    for key, array in self._obs.items():
                        array[failed] = before[key][failed]
            elif ended.any() and self._mode is AutoresetMode.DISABLED:
                self._obs = self._reset_some(ended)
            elif ended.any():
                final_obs = self._final_observations(info, ended & valid, final_obs)
                if isinstance(last := info.get("final_info"), dict):
                    values[ended] = self.episode_info.read_batch(last)[ended]
                    if counters is not None:
                        counters = np.where(ended[:, None], self._read_counters(last), counters)  # type: ignore[arg-type]
        terminated = terminated.astype(bool) & valid
        truncated = truncated.astype(bool) & valid
        reward = np.where(valid, reward, 0).astype(np.float64)
        step = Step(
            obs=self._obs,
            reward=reward,
            terminated=terminated,
            truncated=truncated,
            final_obs=final_obs,
            valid=valid,
            counters=counters,
            info=values,
            failed=None if failed is None else failed & active,
        )
        return step if cut is None else self._with_cut(step, cut & valid & ~ended)

    def _with_cut(self, step: Step, cut: np.ndarray) -> Step:
        if not cut.any():
            return step
        final_obs = take_rows(step.successors(), step.ended | cut)
        with attributed_to(self._name, "reset"), self._random.only():
            self._obs = self._reset_some(cut)
        truncated = step.truncated | cut
        return step._replace(obs=self._obs, truncated=truncated, final_obs=final_obs, cut=cut)

    def _reset_some(self, rows: np.ndarray) -> Arrays:
        observation, info = self._env.reset(options={"reset_mask": rows.copy()})
        obs = self._read(observation, info)
        if self.layout.masks_by_method:  # `info` has masks only for the envs that were reset
            obs[MASK_KEY][~rows] = self._obs[MASK_KEY][~rows]
        return obs

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        history = [] if "env" in state else state.get("actions")
        if history is None:
            return None
        self._repeat_calls(len(history) + 1)
        self._reset_with(state["seed"])
        cuts = dict(state.get("cuts", ()))
        for done, actions in enumerate(history):
            self._repeat_calls(len(history) - done)
            self._step(actions, self._everyone, cuts.get(done))
        self._repeat_calls(0)
        if "env" in state:
            self._env.load_state_dict(state["env"])
            self._obs, self._resetting = state["obs"], state["resetting"]
        return self._obs

    def _call(self, name: str, args: tuple) -> list[Any]:
        """Gymnasium's Sync and Async envs pass it on to each copy. Any other gives one result."""
        env = self._env if hasattr(self._env, name) else self._env.unwrapped
        with attributed_to(self._name, name):
            if not hasattr(env, name) and hasattr(env, "call"):
                return _call_copies(env, name, args)
            if not hasattr(env, name) and name in _ATTRIBUTE_METHODS:
                method = functools.partial(_ATTRIBUTE_METHODS[name], self._env)
                return [call_method(lambda _: method, name, args)] * self.count
            return [call_method(functools.partial(getattr, env), name, args)]

    def _replay_length(self) -> int:
        return len(self._history or ())

    def _acting(self, active: np.ndarray) -> np.ndarray:
        return active & ~self._resetting

    def _read(self, raw: Any, info: dict[str, Any]) -> Arrays:
        masks = None
        if not self.layout.mask_in_observation:
            masks = None if self._mask_method is None else self._mask_method()
            if masks is None and self._reads_info_mask and MASK_KEY in info:
                masks = masks_in_vector_info(info, self.count)
        return self.layout.cast(self.layout.read(raw, masks, batch=(self.count,)))

    def _flags(self, info: dict[str, Any], key: str, ended: np.ndarray) -> np.ndarray | None:
        """Where the step's `info` has this key true. A reset in the same step files it apart."""
        last = info.get("final_info")
        last = last if isinstance(last, dict) else {}
        if key not in info and key not in last:
            return None
        return true_in(info, key, self.count) | (ended & true_in(last, key, self.count))

    def _per_env(self, values: Any) -> np.ndarray:
        if np.shape(values) != (self.count,):
            raise EnvError(
                f"rewards, terminations and truncations must have shape ({self.count},), "
                f"but one has {np.shape(values)}."
            )
        return np.asarray(values)

    def _final_observations(self, info: dict[str, Any], ended: np.ndarray, out: Arrays) -> Arrays:
        """Gymnasium files one observation for each env; other vector envs give a whole batch."""
        if "final_obs" not in info:
            raise EnvError("it resets in the same step, but its info has no 'final_obs'.")
        final = info["final_obs"]
        one_each = isinstance(final, list) or getattr(final, "dtype", None) == np.dtype(object)
        for field in self.layout.fields:
            if not one_each:
                out[field.key][:] = field.read(final, batch=(self.count,))[ended]
                continue
            for place, row in enumerate(np.flatnonzero(ended)):
                out[field.key][place] = field.read(final[row])
        if self.layout.masks:
            self._final_masks(info, ended, one_each, out[MASK_KEY])
        return out

    def _final_masks(
        self, info: dict[str, Any], ended: np.ndarray, one_each: bool, out: np.ndarray
    ) -> None:
        """`out` has those of the new episodes, and a method can no longer give any others."""
        join = self.layout.mask_format.join
        last = info.get("final_info")
        if self.layout.mask_in_observation and one_each:
            for place, row in enumerate(np.flatnonzero(ended)):
                out[place] = join(info["final_obs"][row].get(MASK_KEY))
        elif self.layout.mask_in_observation:
            out[:] = join(info["final_obs"].get(MASK_KEY), (self.count,))[ended]
        elif self.layout.masks_in_info and isinstance(last, dict):
            out[:] = join(masks_in_vector_info(last, self.count), (self.count,))[ended]


def _call_copies(env: Any, name: str, args: tuple) -> list[Any]:
    """A SyncVectorEnv's own `call` would hand all its copies the same arguments to keep."""
    if isinstance(env, SyncVectorEnv):
        return [call_method(copy.get_wrapper_attr, name, args) for copy in env.envs]
    return list(env.call(name, *args))


def _has_attribute(env: VectorEnv, name: str) -> bool:
    return any(hasattr(layer, name) for layer in layers(env))


def _get_attribute(env: VectorEnv, name: str) -> object:
    return getattr(_owner_of(env, name), name)


def _set_attribute(env: VectorEnv, name: str, value: object) -> bool:
    setattr(_owner_of(env, name), name, value)
    return True


def _owner_of(env: VectorEnv, name: str) -> VectorEnv:
    """A vector env is a rewrite of the single one, so a new attribute would change nothing."""
    for layer in layers(env):
        if hasattr(layer, name):
            return layer
    raise EnvError(
        f"it has no attribute '{name}'. If the single env has one, use env_manager=subprocess."
    )


_ATTRIBUTE_METHODS: dict[str, Callable[..., object]] = {  # a single env has these, by these names
    "has_wrapper_attr": _has_attribute,
    "get_wrapper_attr": _get_attribute,
    "set_wrapper_attr": _set_attribute,
}
