"""The Python values that a user's code may read or change. A plan would freeze them."""

import itertools
import random
import types
import zlib
from collections import deque
from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn

_OURS = ("pipeline", "torch", "builtins", "abc", "typing")
_MODULE_INTERNALS = vars(nn.Module()).keys() - {"_buffers", "_parameters", "training"}
_MOST_DEPTH = 5
_MOST_ITEMS = 200  # from the end of a container


def has_user_code(owner: nn.Module) -> bool:
    return any(_user_classes(type(module)) for module in owner.modules())


def python_state(owner: nn.Module) -> list[object]:
    """Describe the modules' attributes, what their user's methods can reach, and the generators."""
    state: list[object] = [hash(random.getstate()), _described(np.random.get_state(), 0)]
    classes: dict[type, None] = {}
    for module in owner.modules():
        attributes = vars(module)
        state += [_described(attributes[name], 0) for name in attributes.keys() - _MODULE_INTERNALS]
        classes |= dict.fromkeys(_user_classes(type(module)))
    return state + [_described(dict(vars(user_class)), 0) for user_class in classes]


def _user_classes(kind: type) -> list[type]:
    return [parent for parent in kind.__mro__ if _is_users(parent)]


def _is_users(item: type | types.FunctionType) -> bool:
    return str(item.__module__).partition(".")[0] not in _OURS


def _described(value: object, depth: int) -> object:
    """Return something that is equal again as long as the value is unchanged."""
    if value is None or isinstance(value, int | float | str | np.generic):
        return repr(value)  # NaN equals itself as text
    if isinstance(value, Tensor):  # a plan reads its present contents
        return id(value), value.data_ptr()
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, random.Random):
        return hash(value.getstate())
    if isinstance(value, itertools.count):
        return repr(value)
    if depth == _MOST_DEPTH:
        return None
    if isinstance(value, np.random.RandomState):
        return _described(value.get_state(), depth)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | deque):
        items = itertools.islice(reversed(value), _MOST_ITEMS)
        return len(value), [_described(item, depth + 1) for item in items]
    if isinstance(value, set):
        return len(value)
    if isinstance(value, types.FunctionType) and _is_users(value):
        return _described(list(_reachable_from(value)), depth + 1)
    if _is_users(type(value)) and not isinstance(value, nn.Module | type):
        return _described(getattr(value, "__dict__", None), depth + 1)
    return None


def _reachable_from(function: types.FunctionType) -> Iterator[object]:
    """Yield the globals that it names, its closure and its defaults."""
    for name in function.__code__.co_names:
        if name in function.__globals__:
            yield function.__globals__[name]
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # it is still empty
            continue
    yield function.__defaults__
