"""Arguments of its own for each copy of an env, which may keep and change them."""

import contextlib
import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from multiprocessing.managers import BaseProxy
from typing import TypeVar, cast

import numpy as np

from pipeline.system.lazy_copies import lazy_copy

Value = TypeVar("Value")

_LARGE_BYTES = 2**24


def own_copy(value: Value) -> Value:
    """A deep copy, which shares only what cannot be copied and arrays that need not be."""
    stand_ins = {id(item): _stand_in(item) for item in _contents(value)}
    shared = {key: item for key, item in stand_ins.items() if item is not None}
    with contextlib.suppress(Exception):  # it holds a lock or a connection, say
        return copy.deepcopy(value, shared)
    if type(value) is dict:
        return cast(Value, {key: own_copy(item) for key, item in cast(dict, value).items()})
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        items = [own_copy(item) for item in value]
        return cast(Value, items if isinstance(value, list) else tuple(items))
    return value


def with_own_arguments(function: Callable[..., Value]) -> Callable[..., Value]:
    """A partial hands each call copies. Any other function gets back the keys that a call takes.

    What a function refers to is not copied, as it may well use that to tell its envs apart.
    """
    if isinstance(function, type):
        return function
    return functools.partial(_call_with_own_arguments, function)


def _call_with_own_arguments(
    function: Callable[..., Value], /, *args: object, **kwargs: object
) -> Value:
    if isinstance(function, functools.partial):
        args = (*own_copy(function.args), *args)
        kwargs = own_copy(function.keywords) | kwargs
        function = function.func
    dicts = [item for item in _contents(_referred_to(function)) if isinstance(item, dict)]
    before = [dict(item) for item in dicts]
    try:
        return function(*args, **kwargs)
    finally:
        for item, entries in zip(dicts, before, strict=True):
            item.update({key: value for key, value in entries.items() if key not in item})


def _referred_to(function: Callable) -> list[object]:
    if not inspect.isfunction(function):
        return []
    try:
        variables = inspect.getclosurevars(function)
    except ValueError:  # one of them has no value yet
        return []
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    values = [*variables.nonlocals.values(), *variables.globals.values(), *defaults]
    return [value for value in values if isinstance(value, dict)]


def _contents(value: object) -> Iterator[object]:
    """The value and all that it holds in dicts, lists and tuples."""
    waiting = [value]
    seen: set[int] = set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, int | float | str) or id(item) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict | list | tuple):
            waiting += item.values() if isinstance(item, dict) else item


def _stand_in(value: object) -> object:
    """What serves as its copy and takes no memory until it is changed, or None."""
    if _needs_no_copy(value):
        return value
    if type(value) is np.ndarray and value.nbytes >= _LARGE_BYTES and value.dtype.kind in "biuf":
        return lazy_copy(value)
    pandas = sys.modules.get("pandas")
    copies_on_write = pandas is not None and int(pandas.__version__.partition(".")[0]) >= 3
    if pandas is not None and copies_on_write and type(value) is pandas.DataFrame:
        return copy.copy(value)
    return None


def _needs_no_copy(value: object) -> bool:
    if isinstance(value, np.memmap | BaseProxy):  # these are made to be shared
        return True
    return isinstance(value, np.ndarray) and not value.flags.writeable
