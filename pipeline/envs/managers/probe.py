"""Trying one env before a run: its layout, and what the user should know about it."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from pipeline.envs.findings import EnvFacts, Findings
from pipeline.envs.games.source import GameSource
from pipeline.envs.games.survey import survey_game
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds
from pipeline.envs.managers.mask_survey import Sighting, Survey, mentions_a_mask, survey_masks
from pipeline.envs.masks import MaskMethod, mask_method, masks_in_vector_info, vector_mask_method
from pipeline.envs.source import OLD_STYLE, EnvSource, attributed_to, layers
from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.bounds import objections_to_bounds
from pipeline.spaces.layout import Layout, has_mask_key
from pipeline.spaces.mask_format import mask_row
from pipeline.spaces.masks import mask_shapes
from pipeline.spaces.notices import notices_of_text, objections_to_keys
from pipeline.spaces.observations import MASK_KEY
from pipeline.spaces.tree import pick

_OWN_NORMALISERS = {"NormalizeObservation": "env.norm_obs", "NormalizeReward": "env.norm_reward"}


def probe(source: EnvSource, ids: EnvIds, on_step: Callable[[], None] = lambda: None) -> Findings:
    """Make one plain env, and check its first observation against its spaces."""
    if isinstance(source, GameSource):
        return survey_game(source, ids.name(0), on_step)
    seed = ids.episode_seed(0, 0)
    with GlobalRandom(1).only(seed):
        with attributed_to(ids.name(0), "construction"):
            env = source.make()
        return _PlainTrial(env, source, seed, on_step).run(ids.name(0))


def probe_vector(env: VectorEnv, source: EnvSource, ids: EnvIds) -> Findings:
    """Check a vector env of one copy, and close it."""
    seed = ids.episode_seed(0, 0)
    with GlobalRandom(1).only(seed):
        return _VectorTrial(env, source, seed).run("The vector env")


def reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(OLD_STYLE)
    return result


class _Trial(ABC):
    """One env, reset and perhaps played a little. A subclass knows its interface."""

    _codec: ActionCodec

    def __init__(
        self, env: Any, source: EnvSource, seed: int, on_step: Callable[[], None] = lambda: None
    ) -> None:
        self._env = env
        self._seed = seed
        self._on_step = on_step
        self._reads_info = source.config.use_info_mask
        self._method: MaskMethod | None = None
        self._objections: list[str] = []
        self._saw_info_mask = False

    @property
    def has_method(self) -> bool:
        return self._method is not None

    def run(self, name: str) -> Findings:
        """Check the env, and close it. Errors call it `name`."""
        notices: list[str] = []
        with _closing(self._env, notices), attributed_to(name, "reset"):
            observation, info = self._reset()
            observation_space, action_space = self._spaces()
            facts = EnvFacts.of(self._env)
            stacked_frames = getattr(self._env.unwrapped, "stacked_frames", None) is True
            bare = Layout(observation_space, action_space, stacked_frames=stacked_frames)
            bare.read_fields(observation)
            self._codec = bare.codec
            self._objections += objections_to_keys(observation_space, observation)
            self._objections += objections_to_bounds(self._codec)
            self._objections += _objections_to_wrappers(self._layers())
            if has_mask_key(observation_space):
                mask = pick(observation, (MASK_KEY,), "observation")
                layout = bare.with_masks(tuple(mask_shapes(mask)))
                layout.read(observation)
            else:
                layout = self._with_masks(bare, self._sight(info, after_reset=True))
            facts = replace(facts, reward_keys=self._reward_keys())
        notices += notices_of_text(observation_space)
        return Findings(layout, facts, tuple(notices), tuple(self._objections))

    def step(self, action: np.ndarray) -> Sighting:
        self._on_step()
        ended, info = self._step(action)
        if ended:
            self._seed = (self._seed + 1) % 2**31
            info = self._reset()[1]
        return self._sight(info, after_reset=ended)

    def _with_masks(self, bare: Layout, first: Sighting) -> Layout:
        survey = Survey()
        may_come_in_info = self._reads_info and mentions_a_mask(self._layers())
        if self.has_method or first.in_info or may_come_in_info:
            try:
                survey = survey_masks(self._codec, self, first)
            except EnvError as error:
                if not self._saw_info_mask:
                    raise
                self._objections.append(
                    f"The mask in the env's info cannot be used: {error} To ignore it, set "
                    "env.use_info_mask=false."
                )
                bare.ignores_info_mask = True
                return bare
        layout = bare.with_masks(survey.shapes, survey.in_info, survey.may_lapse)
        layout.mask_format.join(first.mask)
        return layout

    def _sight(self, info: dict[str, Any], after_reset: bool) -> Sighting:
        mask = None if self._method is None else self._own_row(self._method())
        in_info = mask is None and self._reads_info and MASK_KEY in info
        if in_info:
            self._saw_info_mask = True
            mask = self._mask_in(info)
        return Sighting(mask, in_info, after_reset)

    def _reward_keys(self) -> tuple[str, ...]:
        """A `MujocoTask` finds them by taking a step, so this comes last."""
        find = getattr(self._env.unwrapped, "find_reward_keys", None)
        return find() if callable(find) else ()

    def _layers(self) -> list[object]:
        return list(layers(self._env))

    def _own_row(self, mask: object) -> object:
        return mask

    def _mask_in(self, info: dict[str, Any]) -> object:
        return info[MASK_KEY]

    @abstractmethod
    def _spaces(self) -> tuple[gym.Space, gym.Space]:
        """Return the spaces of one env's observations and actions."""

    @abstractmethod
    def _reset(self) -> tuple[object, dict[str, Any]]:
        """Reset, and return one env's observation and the info."""

    @abstractmethod
    def _step(self, action: np.ndarray) -> tuple[bool, dict[str, Any]]:
        """Step, and return whether the episode has ended, and the info."""


class _PlainTrial(_Trial):
    def _spaces(self) -> tuple[gym.Space, gym.Space]:
        return self._env.observation_space, self._env.action_space

    def _reset(self) -> tuple[object, dict[str, Any]]:
        result = reset(self._env, self._seed)
        self._method = mask_method(self._env)
        return result

    def _step(self, action: np.ndarray) -> tuple[bool, dict[str, Any]]:
        _, _, terminated, truncated, info = self._env.step(self._codec.for_each(action)[0])
        return bool(terminated or truncated), info


class _VectorTrial(_Trial):
    def _spaces(self) -> tuple[gym.Space, gym.Space]:
        return self._env.single_observation_space, self._env.single_action_space

    def _reset(self) -> tuple[object, dict[str, Any]]:
        batch, info = self._env.reset(seed=self._seed)
        self._method = vector_mask_method(self._env)
        observation_space, action_space = self._spaces()
        Layout(observation_space, action_space).read_fields(batch, batch=(1,))
        self._objections += objections_to_keys(observation_space, batch)
        return next(iterate(batch_space(observation_space), batch)), info

    def _step(self, action: np.ndarray) -> tuple[bool, dict[str, Any]]:
        _, _, terminated, truncated, info = self._env.step(self._codec.for_batch(action))
        return bool(terminated[0] or truncated[0]), info

    def _layers(self) -> list[object]:
        copies = getattr(self._env.unwrapped, "envs", None)  # as in a SyncVectorEnv
        inner = layers(copies[0]) if isinstance(copies, list) and copies else ()
        return [*super()._layers(), *inner]

    def _own_row(self, mask: object) -> object:
        return mask_row(mask, 0, count=1)

    def _mask_in(self, info: dict[str, Any]) -> object:
        return self._own_row(masks_in_vector_info(info, count=1))


@contextlib.contextmanager
def _closing(env: gym.Env | VectorEnv, notices: list[str]) -> Iterator[None]:
    try:
        yield
    finally:
        try:
            env.close()
        except (Exception, SystemExit) as error:
            notices.append(f"The env raised {error!r} as it closed. The run goes on.")


def _objections_to_wrappers(wrappers: list[object]) -> Iterator[str]:
    for wrapper in wrappers:
        if not getattr(wrapper, "update_running_mean", True):  # frozen, and so alike everywhere
            continue
        for kind in type(wrapper).__mro__:
            if key := _OWN_NORMALISERS.get(kind.__name__):
                yield (
                    f"The statistics of the wrapper {kind.__name__} are not saved with the agent, "
                    "and each env has its own, so scores and a loaded agent would be off. Remove "
                    f"it, and set {key}=true."
                )
