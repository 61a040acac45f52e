"""Trying one plain env before a run: its layout, and what the user should know about it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds
from pipeline.envs.source import OLD_STYLE, EnvSource, attributed_to, facts_about, layers
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout, has_mask_key
from pipeline.spaces.notices import notices_about
from pipeline.spaces.observations import MASK_KEY
from pipeline.spaces.tree import pick

_OWN_NORMALISERS = {"NormalizeObservation": "env.norm_obs", "NormalizeReward": "env.norm_reward"}


def probe(source: EnvSource, ids: EnvIds) -> Layout:
    """Make one env, and check its first observation against its spaces."""
    seed = ids.episode_seed(0, 0)
    with GlobalRandom(1).only(seed):
        with attributed_to(ids.name(0), "construction"):
            env = source.make()
        notices = list(wrapper_notices(env))
        with closing_probe(env, notices), attributed_to(ids.name(0), "reset"):
            observation, info = reset(env, seed)
            mask = mask_method(env)()
            if has_mask_key(env.observation_space):
                mask = pick(observation, (MASK_KEY,), "observation")
            spaces, facts = (env.observation_space, env.action_space), facts_about(env)
            layout = Layout.from_sample(*spaces, mask, **facts)
            if mask is None and source.config.use_info_mask and MASK_KEY in info:
                try:
                    layout = Layout.from_sample(
                        *spaces, info[MASK_KEY], masks_in_info=True, **facts
                    )
                    mask = info[MASK_KEY]
                except EnvError as error:
                    notices.append(f"The mask in info is not used: {error}")
            layout.read(observation, mask)
    layout.notices = (*notices, *notices_about(layout, spaces[0], observation))
    return layout


@contextlib.contextmanager
def closing_probe(env: Any, notices: list[str]) -> Iterator[None]:
    try:
        yield
    finally:
        try:
            env.close()
        except (Exception, SystemExit) as error:
            notices.append(f"The env raised {error!r} as it closed. The run goes on.")


def wrapper_notices(env: Any) -> Iterator[str]:
    for layer in layers(env):
        for kind in type(layer).__mro__:
            if key := _OWN_NORMALISERS.get(kind.__name__):
                yield (
                    f"The statistics of the wrapper {kind.__name__} are not saved with the agent, "
                    "and each env has its own, so scores and a loaded agent will be off. Remove "
                    f"it, and set {key}=true."
                )


def mask_method(env: gym.Env) -> Callable[[], Any]:
    if env.has_wrapper_attr("action_masks") and not has_mask_key(env.observation_space):
        return env.get_wrapper_attr("action_masks")
    return lambda: None


def reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(OLD_STYLE)
    return result
