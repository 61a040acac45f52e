"""`env_manager=vector`: an env that steps N copies itself, in any autoreset mode."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import ArrayLike

from pipeline.config.schema import ManagerConfig, ReplayingManagerConfig
from pipeline.envs.episode_info import FAILED_KEY, OLD_TIME_LIMIT_KEY, true_in
from pipeline.envs.findings import Findings
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe_vector
from pipeline.envs.masks import MaskMethod, masks_in_vector_info, vector_mask_method
from pipeline.envs.source import EnvSource, attributed_to, call_method, layers
from pipeline.errors import ConfigError, EnvError
from pipeline.spaces.layout import take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.flags import any_set


class VectorManager(EnvManager):
    """The copies share one seed, so resuming replays every step since the last full reset.

    An env can spare us that by offering `state_dict()` and `load_state_dict(state)`.
    """

    state_kind = "vector"
    replay_limit = "this vector env has made more than env_manager.max_replay_steps calls in all"

    def __init__(self, setup: ManagerSetup[ReplayingManagerConfig]) -> None:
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
        self._history: list[np.ndarray] | None = []  # None once it is past the limit
        self._cuts: dict[int, np.ndarray] = {}  # by their place in the history
        self._resetting = np.zeros(self.count, bool)  # their next step only begins an episode
        self._obs: Arrays = {}
        self._seed = 0

    @classmethod
    def probe(cls, config: ManagerConfig, source: EnvSource, ids: EnvIds) -> Findings:
        with attributed_to("The vector env", "construction"):
            env = cls._make(config, source, 1)
        return probe_vector(env, source, ids)

    @staticmethod
    def _make(config: ManagerConfig, source: EnvSource, count: int) -> VectorEnv:
        if source.spec.vector_entry_point is None:
            raise ConfigError(
                f"{source.spec.id} has no vector entry point: use env_manager=subprocess or base."
            )
        if source.is_wrapped:
            raise ConfigError(
                "env.wrappers apply to single envs, which env_manager=vector never makes."
            )
        return source.make_vector(count)

    def close(self) -> None:
        with contextlib.suppress(Exception, SystemExit):  # must not hide the result or an error
            self._env.close()

    def _reset(self) -> Arrays:
        return self._reset_with(self.ids.episode_seed(0, int(self.episodes[0])))

    def _reset_with(self, seed: int) -> Arrays:
        self._seed = seed
        self._history = []
        self._cuts = {}
        self._resetting = np.zeros(self.count, bool)
        with attributed_to(self._name, "reset"), self._random.only(seed):
            observation, info = self._env.reset(seed=seed)
            self._mask_method = vector_mask_method(self._env)
            self._obs = self._read(observation, info)
        return self._obs

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        if not self._resets_single_envs:
            cut = None
        self._remember(actions, cut)
        with attributed_to(self._name, "step"), self._random.only():
            step = self._step_copies(actions, active)
        if cut is None:
            return step
        return self._with_cut(step, cut & step.valid & ~step.ended)

    def _remember(self, actions: np.ndarray, cut: np.ndarray | None) -> None:
        if self._history is None or len(self._history) >= self._history_limit:
            self._history = None
            return
        if cut is not None:
            self._cuts[len(self._history)] = cut.copy()
        self._history.append(actions.copy())

    def _step_copies(self, actions: np.ndarray, active: np.ndarray) -> Step:
        """Step every copy, and make the three autoreset modes look alike."""
        action = self.layout.codec.for_batch(actions)
        observation, reward, terminated, truncated, info = self._env.step(action)
        reward = self._per_env(reward)
        terminated = self._per_env(terminated).astype(bool)
        truncated = self._per_env(truncated).astype(bool)
        playing = ~self._resetting
        ended = (terminated | truncated) & playing
        valid = active & playing
        failed = self._failed(info, ended)
        if failed is not None:
            valid &= ~failed
        timed_out = self._flags(info, OLD_TIME_LIMIT_KEY, ended)
        if timed_out is not None:
            terminated &= ~timed_out
            truncated |= timed_out & ended

        obs = self._read(observation, info)
        values = None
        if self.episode_info.is_in(info) or "final_info" in info:
            values = self.episode_info.read_batch(info)
        counters = self._read_counters(info)
        final_obs = take_rows(obs, ended & valid)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
            if failed is not None:  # until their reset, these show what may well be NaN
                for key, array in obs.items():
                    array[failed] = self._obs[key][failed]
        elif any_set(ended) and self._mode is AutoresetMode.DISABLED:
            obs = self._reset_some(ended, obs)
        elif any_set(ended):  # it has reset them already, and filed their last step apart
            self._read_final_observations(info, ended & valid, final_obs)
            self._read_final_info(info, ended, values, counters)
        self._obs = obs
        return Step(
            obs=obs,
            reward=np.where(valid, reward, 0).astype(np.float64, copy=False),
            terminated=terminated & valid,
            truncated=truncated & valid,
            final_obs=final_obs,
            valid=valid,
            counters=counters,
            info=values,
            failed=None if failed is None else failed & active,
        )

    def _failed(self, info: dict[str, Any], ended: np.ndarray) -> np.ndarray | None:
        """Which copies' simulations have blown up, or None if `info` does not say."""
        failed = self._flags(info, FAILED_KEY, ended)
        if failed is None:
            return None
        failed &= ~self._resetting
        if (failed & ~ended).any():
            raise EnvError(f"a copy with info['{FAILED_KEY}'] must also be truncated.")
        return failed

    def _with_cut(self, step: Step, cut: np.ndarray) -> Step:
        if not cut.any():
            return step
        final_obs = take_rows(step.successors(), step.ended | cut)
        with attributed_to(self._name, "reset"), self._random.only():
            self._obs = self._reset_some(cut, step.obs)
        truncated = step.truncated | cut
        return step._replace(obs=self._obs, truncated=truncated, final_obs=final_obs, cut=cut)

    def _reset_some(self, rows: np.ndarray, before: Arrays) -> Arrays:
        observation, info = self._env.reset(options={"reset_mask": rows.copy()})
        obs = self._read(observation, info)
        if self.layout.masks_by_method:  # `info` has masks only for the envs that were reset
            obs[MASK_KEY][~rows] = before[MASK_KEY][~rows]
        return obs

    def _save(self) -> dict[str, Any]:
        state: dict[str, Any] = {"seed": self._seed, "actions": None, "cuts": [], "snapshot": None}
        if self._saves_itself:
            env = self._env.state_dict()
            state["snapshot"] = {"env": env, "obs": self._obs, "resetting": self._resetting}
        elif self._history is not None:
            state["actions"] = np.array(self._history)
            state["cuts"] = list(self._cuts.items())
        return state

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        snapshot = state["snapshot"]
        if snapshot is not None:
            self._replay(state["seed"], history=[], cuts={})
            self._env.load_state_dict(snapshot["env"])
            self._obs = snapshot["obs"]
            self._resetting = snapshot["resetting"]
        elif state["actions"] is not None:
            self._replay(state["seed"], list(state["actions"]), dict(state["cuts"]))
        else:
            return None
        return self._obs

    def _replay(self, seed: int, history: list[np.ndarray], cuts: dict[int, np.ndarray]) -> None:
        self._repeat_calls(len(history) + 1)
        self._reset_with(seed)
        for done, actions in enumerate(history):
            self._repeat_calls(len(history) - done)
            self._step(actions, self._everyone, cuts.get(done))
        self._repeat_calls(0)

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

    def _read(self, observation: object, info: dict[str, Any]) -> Arrays:
        masks = None
        if not self.layout.mask_in_observation:
            masks = None if self._mask_method is None else self._mask_method()
            if masks is None and self._reads_info_mask and MASK_KEY in info:
                masks = masks_in_vector_info(info, self.count)
        return self.layout.cast(self.layout.read(observation, masks, batch=(self.count,)))

    def _flags(self, info: dict[str, Any], key: str, ended: np.ndarray) -> np.ndarray | None:
        """Where the step's `info` has this key true. A reset in the same step files it apart."""
        last = info.get("final_info")
        last = last if isinstance(last, dict) else {}
        if key not in info and key not in last:
            return None
        return true_in(info, key, self.count) | (ended & true_in(last, key, self.count))

    def _per_env(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values)
        if array.shape != (self.count,):
            raise EnvError(
                f"rewards, terminations and truncations must have shape ({self.count},), "
                f"but one has {array.shape}."
            )
        return array

    def _read_final_info(
        self,
        info: dict[str, Any],
        ended: np.ndarray,
        values: np.ndarray | None,
        counters: np.ndarray | None,
    ) -> None:
        """Overwrite the values and counters of the `ended` copies with those of their last step."""
        last = info.get("final_info")
        if values is None or not isinstance(last, dict):
            return
        values[ended] = self.episode_info.read_batch(last)[ended]
        last_counters = self._read_counters(last)
        if counters is not None and last_counters is not None:
            counters[ended] = last_counters[ended]

    def _read_final_observations(
        self, info: dict[str, Any], ended: np.ndarray, out: Arrays
    ) -> None:
        """Write the last observations of the `ended` copies into `out`.

        Gymnasium files one observation for each env. Other vector envs give a whole batch.
        """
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
            self._read_final_masks(info, ended, one_each, out[MASK_KEY])

    def _read_final_masks(
        self, info: dict[str, Any], ended: np.ndarray, one_each: bool, out: np.ndarray
    ) -> None:
        """Write the last masks into `out`, unless they came from a method, which has moved on."""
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
