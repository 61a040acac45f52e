"""`env_manager=vector`: an env that steps N copies itself, in any autoreset mode."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from pipeline.config.schema import ReplayingManagerConfig
from pipeline.envs.managers.manager import EnvManager, Roster, Step
from pipeline.envs.source import blame, provenance_of
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout, has_mask_key, take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays

VectorMaker = Callable[[int], VectorEnv]


def probe_vector(make: VectorMaker, roster: Roster) -> Layout:
    with blame("The vector env", "construction"):
        env = make(1)
    with contextlib.closing(env), blame("The vector env", "reset"):
        observation, _ = env.reset(seed=roster.episode_seed(0, 0))
        masks = _method_masks(env)
        mask = None if masks is None else _first_row(masks)
        if has_mask_key(env.single_observation_space):
            mask = next(iterate(env.observation_space, observation))[MASK_KEY]
        layout = Layout.from_sample(env.single_observation_space, env.single_action_space, mask)
        layout.read(observation, masks, batch=(1,))
        layout.provenance = provenance_of(env)
    return layout


class VectorManager(EnvManager):
    """The copies share one seed, so resuming replays every step since the last full reset.

    An env can spare us that by offering `state_dict()` and `load_state_dict(state)`.
    """

    replay_limit = "this vector env has made more than env_manager.max_replay_steps calls in all"

    def __init__(
        self, config: ReplayingManagerConfig, make: VectorMaker, layout: Layout, roster: Roster
    ) -> None:
        super().__init__(layout, roster)
        self._name = f"The {roster.role} vector env"
        with blame(self._name, "construction"):
            self._env: Any = make(self.count)
        self._mode = AutoresetMode(self._env.metadata.get("autoreset_mode", "NextStep"))
        self._saves_itself = hasattr(self._env, "load_state_dict")
        self._history_limit = 0 if self._saves_itself else config.max_replay_steps
        self._history: list[np.ndarray] | None = []
        self._resetting = np.zeros(self.count, bool)  # their next step only begins an episode
        self._obs: Arrays = {}
        self._seed = 0

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict() | {"seed": self._seed}
        if self._saves_itself:
            own = {"env": self._env.state_dict(), "obs": self._obs, "resetting": self._resetting}
            return state | own
        return state | {"actions": None if self._history is None else np.array(self._history)}

    def close(self) -> None:
        with contextlib.suppress(Exception):  # must not hide the result or an earlier error
            self._env.close()

    def _reset(self) -> Arrays:
        return self._reset_with(self.roster.episode_seed(0, int(self.episodes[0])))

    def _reset_with(self, seed: int) -> Arrays:
        self._seed, self._history, self._resetting = seed, [], ~self._everyone
        with blame(self._name, "reset"):
            self._obs = self._read(self._env.reset(seed=seed)[0])
        return self._obs

    def _step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        if self._history is not None and len(self._history) < self._history_limit:
            self._history.append(actions.copy())
        else:
            self._history = None
        with blame(self._name, "step"):
            raw, *outcome, info = self._env.step(self.layout.codec.for_batch(actions))
            reward, terminated, truncated = (self._per_env(values) for values in outcome)
            valid = active & ~self._resetting
            ended = (terminated.astype(bool) | truncated.astype(bool)) & ~self._resetting
            self._obs = self._read(raw)
            final_obs = take_rows(self._obs, ended & valid)
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = ended
            elif ended.any() and self._mode is AutoresetMode.DISABLED:
                self._obs = self._read(self._env.reset(options={"reset_mask": ended})[0])
            elif ended.any():
                final_obs = self._final_observations(info, ended & valid, final_obs)
        terminated, truncated = terminated.astype(bool) & valid, truncated.astype(bool) & valid
        reward = np.where(valid, reward, 0).astype(np.float64)
        return Step(self._obs, reward, terminated, truncated, final_obs, valid)

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        self._reset_with(state["seed"])
        if "env" in state:
            self._env.load_state_dict(state["env"])
            self._obs, self._resetting = state["obs"], state["resetting"]
        elif state["actions"] is None:
            return None
        else:
            for actions in state["actions"]:
                self._step(actions, self._everyone)
        return self._obs

    def _acting(self, active: np.ndarray) -> np.ndarray:
        return active & ~self._resetting

    def _read(self, raw: Any) -> Arrays:
        masks = _method_masks(self._env) if self.layout.masks_by_method else None
        return self.layout.cast(self.layout.read(raw, masks, batch=(self.count,)))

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
        return out


def _method_masks(env: Any) -> Any:
    for candidate in (env, env.unwrapped):
        if hasattr(candidate, "action_masks"):
            return candidate.action_masks()
    return None


def _first_row(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _first_row(item) for key, item in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_first_row(item) for item in batch)
    return None if batch is None else batch[0]
