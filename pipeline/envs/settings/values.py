"""Comparing a value across two processes, and packing it for the other."""

import hashlib
import importlib
import io
import pickle
import random
import sys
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


def pack(value: object) -> bytes | None:
    file = io.BytesIO()
    try:
        _Packer(file).dump(value)
    except Exception:
        return None
    return file.getvalue()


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


class _Packer(cloudpickle.Pickler):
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
