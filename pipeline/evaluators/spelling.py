"""Telling a misspelt `evaluator.metric` from one that no episode has earned yet."""

import contextlib
import difflib
import functools
from dataclasses import replace
from typing import Any

import gymnasium as gym
import torch

from pipeline.envs.factory import IN_THIS_PROCESS, EnvFactory
from pipeline.errors import ConfigError, EnvError
from pipeline.evaluators.episodes import play
from pipeline.models.random_actor import RandomActor

_LIKENESS = 0.8
_STEPS = 1000


def require_plausible_key(key: str, envs: EnvFactory) -> None:
    """Refuse a key that looks misspelt. It plays an episode, to see which keys the env gives."""
    source = envs.source
    if source.spec.entry_point is None or source.config.agents is not None:  # no plain `info`
        return
    check = functools.partial(_SpellingCheck, key=key, others=source.config.info_names)
    source = replace(source, wrappers=(*source.wrappers, check))
    manager = envs.config if envs.config.type == "subprocess" else IN_THIS_PROCESS
    build = replace(envs, config=manager, source=source).build
    with contextlib.suppress(EnvError), contextlib.closing(build(range(1))) as env:
        play(env, source, RandomActor(envs.layout), 1, _STEPS, torch.Generator().manual_seed(0))


class _SpellingCheck(gym.Wrapper):
    """Refuses `key` as soon as `info` has another that is much like it."""

    def __init__(self, env: gym.Env, key: str, others: tuple[str, ...]) -> None:
        """`others` are keys that the user has asked for too, and so knows."""
        super().__init__(env)
        self._key = key
        self._others = others

    def step(self, action: Any) -> Any:
        result = super().step(action)
        info = result[-1] or {}
        names = {str(name).lower(): name for name in info if name not in self._others}
        alike = difflib.get_close_matches(self._key.lower(), names, n=1, cutoff=_LIKENESS)
        if alike and self._key not in info:
            raise ConfigError(
                f"evaluator.metric: no episode has had '{self._key}' in its info. Did you mean "
                f"'{names[alike[0]]}'? If not, list that one in env.info_keys."
            )
        return result
