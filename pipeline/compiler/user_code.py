"""Telling a user's code from ours. Ours is known to keep all that changes in tensors."""

import functools
import sys
import types
from collections.abc import Iterator

from torch import nn

_OURS = {"pipeline", "torch", *sys.stdlib_module_names}


def is_users_module(name: object) -> bool:
    return str(name).partition(".")[0] not in _OURS


def is_users_function(value: object) -> bool:
    """Say whether calling it runs a user's code, whatever wraps that."""
    if isinstance(value, types.FunctionType) and is_users_module(value.__globals__.get("__name__")):
        return True
    if parts := wrapped_by(value):
        return any(is_users_function(part) for part in parts)
    return callable(value) and is_users_module(type(value).__module__)


def wrapped_by(value: object) -> list[object]:
    """Return what a method, a property, a partial or a decorated function stands for."""
    if isinstance(value, types.MethodType | staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.FunctionType) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    return []


def hooks_of(module: nn.Module) -> list[dict]:
    forward = [module._forward_pre_hooks, module._forward_hooks]
    return [*forward, module._backward_pre_hooks, module._backward_hooks]


def user_code_in(owner: nn.Module) -> Iterator[object]:
    """Yield the modules' user classes, their hooks, and the functions that are patched in."""
    classes: dict[type, None] = {}
    for module in owner.modules():
        classes |= dict.fromkeys(type(module).__mro__)
        yield from filter(is_users_function, vars(module).values())
        for hooks in hooks_of(module):
            yield from hooks.values()
    for parameter in owner.parameters():
        yield from (parameter._backward_hooks or {}).values()
    for kind in classes:
        if is_users_module(kind.__module__):
            yield kind
        elif kind.__module__.startswith("pipeline."):
            yield from filter(is_users_function, vars(kind).values())


def overrides_internals(part: object) -> bool:
    """Say whether a user's learner or collector replaces a private method of ours.

    Such a method may change anything between two compiled calls.
    """
    classes = type(part).__mro__
    users = [kind for kind in classes if is_users_module(kind.__module__)]
    our_names = {name for kind in classes if kind not in users for name in vars(kind)}
    return any(
        name in our_names and name[0] == "_" and name[1] != "_" and is_users_function(value)
        for kind in users
        for name, value in vars(kind).items()
    )
