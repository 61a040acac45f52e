"""A change to one attribute of an env, and making it in another."""

import contextlib
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.calls.objects import shows_its_state
from pipeline.envs.calls.values import decode
from pipeline.envs.source import layers

# A layer of the env, counted from the inside, and then the names and keys that lead to a value.
Route = tuple[Any, ...]


class Change(NamedTuple):
    route: bytes  # encoded, as the value is
    in_place: bool  # the same object has new contents, which its other owners must see too
    value: bytes  # empty if the attribute was deleted


def apply(env: object, changes: list[Change]) -> None:
    inside_out = list(layers(env))[::-1]
    for change in changes:
        *way, key = decode(change.route)
        # An object that belongs to one episode, such as its third enemy, may not be there now.
        with contextlib.suppress(LookupError):
            items: Any = inside_out
            for step in way:
                items = _items_of(items[step])
            if not change.value:
                del items[key]
                continue
            value = decode(change.value)
            with contextlib.suppress(LookupError):
                if change.in_place and _refill(items[key], value):
                    continue
            items[key] = value


def _items_of(owner: object) -> Any:
    """The route comes from a file, so it must not lead out of the env, as into a module."""
    if isinstance(owner, dict | list | tuple | deque):
        return owner
    if shows_its_state(owner) and not isinstance(owner, type):
        return vars(owner)
    raise LookupError


def _refill(old: Any, new: Any) -> bool:
    """False if `old` cannot take the contents of `new`."""
    if type(old) is not type(new) or isinstance(old, tuple | frozenset):
        return False
    if isinstance(old, np.random.Generator):
        old.bit_generator.state = new.bit_generator.state
    elif isinstance(old, dict | set):
        old.clear()
        old.update(new)
    elif isinstance(old, list | deque):
        old.clear()
        old.extend(new)
    elif (old.shape, old.dtype) == (new.shape, new.dtype):
        if isinstance(old, np.ndarray):
            old[...] = new
        else:
            old.detach().copy_(new.detach())
            old.requires_grad_(new.requires_grad)
    else:
        return False
    return True
