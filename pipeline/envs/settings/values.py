"""Comparing a value across two processes, and packing it for the other."""

import contextlib
import hashlib
import importlib
import io
import pickle
import random
import sys
from collections.abc import Container
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

# Each process should have its own of these, or they would all draw the same numbers.
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_PLAIN = (type(None), bool, int, float, str, bytes, np.generic, np.ndarray)


def fingerprint(value: object) -> bytes | None:
    """None for a value that cannot be pickled, such as a lock or a connection."""
    digest = _Digest()
    try:
        _Describer(digest, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return None
    return digest.hash.digest()


def pack(value: object, named: Container[int]) -> bytes | None:
    """An object within it whose id is among the `named` travels as that id."""
    file = io.BytesIO()
    try:
        _Packer(file, value, named).dump(value)
    except Exception:
        return None
    return file.getvalue()


def has_identity(value: object) -> bool:
    """An instance, of which code may ask `is` or keep a table, so that a copy would not do.

    One that leads back to itself is left out, as it can only travel whole.
    """
    kind = type(value)
    is_instance = kind is object or (kind.__module__ != "builtins" and hasattr(kind, "__weakref__"))
    if not is_instance or issubclass(kind, type | np.ndarray):
        return False
    counter = _Counter(value)
    with contextlib.suppress(Exception):
        counter.dump(value)
        return counter.count == 1
    return False


def is_plain(value: object, levels: int = 8) -> bool:
    if isinstance(value, dict | list | tuple | set):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return levels > 0 and all(is_plain(item, levels - 1) for item in items)
    return isinstance(value, _PLAIN)


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha1(usedforsecurity=False)

    def write(self, data: Any) -> None:
        self.hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _Describer(pickle.Pickler):
    """Writes what tells a value from another. Nothing ever loads it."""

    def persistent_id(self, value: object) -> object:
        if type(value) is set or type(value) is frozenset:  # each process has an order of its own
            return sorted(value, key=_label)
        return None

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        if isinstance(value, FunctionType):
            code = value.__code__
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            origin = value.__globals__.get("__name__"), code.co_qualname, code.co_firstlineno
            return tuple, (origin,), (cells, value.__defaults__)
        if isinstance(value, type):
            return tuple, ((value.__module__, value.__qualname__),)
        if isinstance(value, property):
            return tuple, ((value.fget, value.fset),)
        if isinstance(value, staticmethod | classmethod):
            return tuple, ((value.__func__,),)
        if isinstance(value, ModuleType):
            return tuple, (value.__name__,)
        if isinstance(value, np.memmap):
            return tuple, ((str(value.filename), value.shape),)
        if isinstance(value, _GENERATORS):
            return tuple, ()
        return NotImplemented


def _label(item: object) -> str:
    """Much the same in every process, to sort by."""
    parts = [item, *getattr(item, "__dict__", {}).values()]
    return repr([part for part in parts if is_plain(part) and not isinstance(part, set)])


class _Counter(_Describer):
    """How often a value occurs in itself."""

    def __init__(self, value: object) -> None:
        super().__init__(_Digest(), pickle.HIGHEST_PROTOCOL)
        self._value = value
        self.count = 0

    def persistent_id(self, value: object) -> object:
        self.count += value is self._value
        return None


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, whole: object, named: Container[int]) -> None:
        super().__init__(file)
        self._whole = whole
        self._named = named

    def persistent_id(self, value: object) -> int | None:
        return id(value) if id(value) in self._named and value is not self._whole else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.memmap):
            raise pickle.PicklingError("It may be larger than the memory.")
        if _is_replaced(value):
            parts = value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__
            return _in_module, (value.__module__, *parts)
        if _is_disguised(value):
            code = value.__code__
            own = FunctionType(code, value.__globals__, None, value.__defaults__, value.__closure__)
            own.__kwdefaults__ = value.__kwdefaults__
            return _itself, (own,)
        return super().reducer_override(value)


def _is_replaced(value: object) -> bool:
    """A module's own function, which a patch has taken the place of and may still call."""
    if not isinstance(value, FunctionType) or "<" in value.__code__.co_qualname:
        return False
    module = sys.modules.get(value.__module__)
    if value.__module__ == "__main__" or module is None or value.__globals__ is not vars(module):
        return False
    found: object = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not value


def _in_module(
    name: str, code: CodeType, defaults: tuple | None, keywords: dict | None, cells: tuple | None
) -> FunctionType:
    """With the module's own globals, where cloudpickle would give it copies."""
    function = FunctionType(code, vars(importlib.import_module(name)), None, defaults, cells)
    function.__kwdefaults__ = keywords
    return function


def _is_disguised(value: object) -> bool:
    """A script's patch under `functools.wraps`. By its name, a child would find the original."""
    if not isinstance(value, FunctionType):
        return False
    return value.__module__ != value.__globals__.get("__name__") and hasattr(value, "__wrapped__")


def _itself(value: object) -> object:
    return value
