"""The modules on which an env may depend, and the places in them that a script can change."""

import enum
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym

Place = tuple[str, ...]  # the attribute names that lead from a module to a value

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_DEFAULTS = ("__defaults__", "__kwdefaults__")


def is_library(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return not isinstance(file, str) or file.startswith(_LIBRARY_FOLDERS)


def modules_behind(makers: Iterable[object]) -> list[ModuleType]:
    """Those that define an env, and what they and the `makers` use of the user's and their own."""
    classes = [*_subclasses(gym.Env), *_subclasses(gym.vector.VectorEnv)]
    packages = {kind.__module__.partition(".")[0] for kind in classes}
    found = []
    seen: dict[int, object] = {}
    waiting = [*classes, *makers]
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if not isinstance(item, ModuleType):
            waiting += _used_by(item, packages)
        elif _is_in_scope(item.__name__, packages) and item.__name__ != "__main__":
            found.append(item)
            waiting += vars(item).values()
    return found


def places_in(module: ModuleType) -> Iterator[tuple[Place, object]]:
    """Its globals, the attributes of its classes, and the defaults of its functions."""
    return _places_under(module, module, ())


def functions_in(owner: object, module: ModuleType) -> Iterator[FunctionType]:
    for name, value in vars(owner).items():
        if isinstance(function := _unbound(value), FunctionType):
            yield function
        elif _is_own_class(value, module, name):
            yield from functions_in(value, module)


def _places_under(owner: object, module: ModuleType, way: Place) -> Iterator[tuple[Place, object]]:
    for name, value in list(vars(owner).items()):
        place = (*way, name)
        function = _unbound(value)
        if _is_own_class(value, module, name):
            if not issubclass(value, enum.Enum):
                yield from _places_under(value, module, place)
        elif isinstance(function, FunctionType) and _is_unpatched(function, module, place):
            yield from (((*place, key), getattr(function, key)) for key in _DEFAULTS)
        elif name.startswith(("__", "_abc_")) and not isinstance(function, FunctionType):
            continue  # the interpreter's own
        elif not isinstance(value, ModuleType):
            yield place, value


def _is_own_class(value: Any, module: ModuleType, name: str) -> bool:
    is_class = issubclass(type(value), type)
    return is_class and (value.__module__, value.__name__) == (module.__name__, name)


def _is_unpatched(function: FunctionType, module: ModuleType, place: Place) -> bool:
    return function.__globals__ is vars(module) and function.__code__.co_qualname == ".".join(place)


def _unbound(value: Any) -> object:
    return value.__func__ if type(value) in (staticmethod, classmethod) else value


def _used_by(item: Any, packages: set[str]) -> Iterator[object]:
    kind = type(item)
    if kind is partial:
        yield from (item.func, *item.args, *item.keywords.values())
    elif inspect.ismethod(item):
        yield from (item.__func__, item.__self__)
    elif kind is FunctionType:
        if _is_in_scope(name := item.__globals__.get("__name__"), packages):
            yield sys.modules.get(name)
            for word in _names_in(item.__code__):  # of a global, or of a module that it imports
                yield item.__globals__.get(word, sys.modules.get(word))
            yield from (cell.cell_contents for cell in item.__closure__ or () if _is_filled(cell))
    elif issubclass(kind, type):
        yield from item.__bases__
        if _is_in_scope(item.__module__, packages):
            yield sys.modules.get(item.__module__)
            yield from map(_unbound, vars(item).values())
    else:
        yield kind


def _is_in_scope(name: Any, packages: set[str]) -> bool:
    if name == "__main__":
        return True
    module = sys.modules.get(name)
    if module is None or (package := name.partition(".")[0]) == "pipeline":
        return False
    if package == "gymnasium":  # its envs, and not its registry
        return name.startswith("gymnasium.envs.") and name.count(".") > 2
    return package in packages or not is_library(module)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names_in(inner)


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018 - an empty one raises
    except ValueError:
        return False
    return True


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)
