"""Writing the episodes that an env is played through to a Minari dataset."""

import copy
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from pipeline.envs.episode_info import FAILED_KEY
from pipeline.envs.masks import mask_method
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY


class Recording(gym.Wrapper):
    """Holds one episode at a time. A mask that is not in the observation goes into `infos`."""

    def __init__(self, env: gym.Env, storage: MinariStorage, layout: Layout) -> None:
        super().__init__(env)
        self._storage = storage
        self._layout = layout
        self._seed: int | None = None
        self._forget_episode()

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._write_episode()
        obs, info = self.env.reset(**kwargs)
        self._seed = kwargs.get("seed")
        self._observe(obs, info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(copy.deepcopy(action))
        obs, reward, terminated, truncated, info = self.env.step(action)
        if info.get(FAILED_KEY):  # the simulation blew up, which is nothing to imitate
            self._forget_episode()
        else:
            self._rewards.append(float(reward))
            self._has_terminated = bool(terminated)
            self._observe(obs, info)
        return obs, reward, terminated, truncated, info

    def close(self) -> None:
        self._write_episode()
        super().close()

    def _observe(self, obs: Any, info: dict[str, Any]) -> None:
        self._observations.append(copy.deepcopy(obs))  # an env may reuse its arrays
        if self._layout.masks_by_method:
            method = mask_method(self.env)
            mask = None if method is None else method()
            if mask is None and self._layout.masks_in_info:
                mask = info.get(MASK_KEY)
            self._masks.append(self._layout.mask_format.join(mask))

    def _write_episode(self) -> None:
        steps = len(self._rewards)
        if steps:
            is_last = np.arange(steps) == steps - 1
            episode = EpisodeBuffer(
                seed=self._seed,
                observations=_stacked(self._storage.observation_space, self._observations),
                actions=_stacked(self._storage.action_space, self._actions[:steps]),
                rewards=self._rewards,
                terminations=list(is_last & self._has_terminated),
                truncations=list(is_last & (not self._has_terminated)),
                infos={MASK_KEY: np.stack(self._masks)} if self._masks else {},
            )
            self._storage.update_episodes([episode])
        self._forget_episode()

    def _forget_episode(self) -> None:
        self._observations: list[Any] = []
        self._masks: list[np.ndarray] = []
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        self._has_terminated = False


def _stacked(space: gym.Space, items: list[Any]) -> Any:
    arrays: Any = create_empty_array(space, len(items))
    return concatenate(space, items, arrays)
