"""Describing the env that a function makes, and telling two descriptions apart."""

import contextlib
import functools
import math
from collections.abc import Mapping

from pipeline.config.schema import SubprocessManagerConfig
from pipeline.envs.arguments import own_copy, with_own_arguments
from pipeline.envs.factory import EnvFactory
from pipeline.envs.from_python import MakeEnv
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.identity import behaviour
from pipeline.envs.identity.attributes import CHECKSUM, Fact, Facts, attributes_of
from pipeline.errors import PacelineError
from pipeline.spaces.layout import Layout
from pipeline.system.processes import Child

_ROUNDING = 1e-5
_MOST_NAMED = 4


def describe(make_env: MakeEnv, envs: EnvFactory, copies: int = 2) -> Facts:
    """What so many copies have in common. The rest is chance, or counts the copies."""
    describer = functools.partial(_Describer, make_env, envs.source.kwargs, envs.layout, copies)
    manager = envs.config
    if not (isinstance(manager, SubprocessManagerConfig) and manager.type == "subprocess"):
        return describer().facts()
    # In a worker, where a crash or a hang cannot take the trainer with it.
    child = Child("An env worker", describer)
    with contextlib.closing(child), contextlib.suppress(PacelineError):
        child.receive()
        child.send("facts")
        if child.ready(timeout=manager.timeout_seconds * copies):
            return child.receive()
    return {}


def differing(then: Mapping[str, Fact], now: Mapping[str, Fact]) -> list[str]:
    """Only facts that both have: an attribute may be added or renamed with no harm."""
    return [name for name in then if name in now and not _is_same(then[name], now[name])]


def differences(then: Mapping[str, Fact], now: Mapping[str, Fact]) -> str:
    """In words; empty if there are none."""
    names = differing(then, now)
    phrases = []
    for name in names:
        if name.startswith(behaviour.PREFIX):
            what = name.rpartition(" ")[2].replace("length", "episode lengths")
            phrases.append(f"the same seed and actions give other {what}")
        elif any(str(facts[name]).startswith(CHECKSUM) for facts in (then, now)):
            phrases.append(f"{name} has changed")
        else:
            phrases.append(f"{name} was {then[name]} and is {now[name]}")
    return "; ".join(list(dict.fromkeys(phrases))[:_MOST_NAMED])


class _Describer:
    def __init__(self, make_env: MakeEnv, kwargs: dict, layout: Layout, copies: int) -> None:
        self._make_env = with_own_arguments(make_env)
        self._kwargs = kwargs
        self._layout = layout
        self._copies = copies

    def facts(self) -> Facts:
        first, *others = (self._of_one_copy() for _ in range(self._copies))
        # Exactly, as two readings of a clock are much alike.
        unsteady = {
            name
            for other in others
            for name in first.keys() & other.keys()
            if first[name] != other[name]
        }
        # An env that draws without a seed may agree with itself in places, by luck.
        if any(name.startswith(behaviour.PREFIX) for name in unsteady):
            unsteady |= {name for name in first if name.startswith(behaviour.PREFIX)}
        return {
            name: fact
            for name, fact in first.items()
            if name not in unsteady and all(name in other for other in others)
        }

    def _of_one_copy(self) -> Facts:
        """An env's errors are for training to report, with their place."""
        facts: Facts = {}
        with (
            GlobalRandom(1).only(0),
            contextlib.suppress(Exception, SystemExit),
            contextlib.closing(self._make_env(**own_copy(self._kwargs))) as env,
        ):
            facts |= attributes_of(env)
            facts |= behaviour.behaviour_of(env, self._layout)
        return facts


def _is_same(first: Fact, second: Fact) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_ROUNDING)
    return first == second
