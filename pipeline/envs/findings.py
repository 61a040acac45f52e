"""What trying one env before the run finds out about it."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from gymnasium import Env
from gymnasium.vector import VectorEnv

from pipeline.config.schema import EnvConfig
from pipeline.envs.source import layers
from pipeline.spaces.layout import Layout


@dataclass(frozen=True)
class EnvFacts:
    """What an env says of itself, through attributes of these names."""

    provenance: dict[str, Any] = field(default_factory=dict)  # such as its data's checksum
    counter_names: tuple[str, ...] = ()  # what it may count in info["counters"]
    clips_rewards: bool = False  # the learner is to get them within ±1; scores stay raw
    terminal_counter: str | None = None  # the learner is to take this event for an ending
    reward_keys: tuple[str, ...] = ()  # those of `info` that hold the terms of its reward

    @classmethod
    def of(cls, env: Env | VectorEnv) -> Self:
        describe = getattr(env.unwrapped, "provenance", None)
        counters = [name for layer in layers(env) for name in getattr(layer, "counter_names", ())]
        return cls(
            provenance=json.loads(json.dumps(describe())) if callable(describe) else {},
            counter_names=tuple(dict.fromkeys(map(str, counters))),
            clips_rewards=getattr(env.unwrapped, "clips_rewards", None) is True,
            terminal_counter=getattr(env.unwrapped, "terminal_counter", None),
        )

    def info_names(self, config: EnvConfig) -> tuple[str, ...]:
        """Return the keys of `info` that are logged: the config's, and then the reward's terms."""
        return tuple(dict.fromkeys((*config.info_names, *self.reward_keys)))


@dataclass(frozen=True)
class Findings:
    layout: Layout
    facts: EnvFacts
    notices: tuple[str, ...]  # warnings for the user
    objections: tuple[str, ...]  # reasons to start no new run on this env
