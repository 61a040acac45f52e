"""Plain data as bytes: a line of JSON, and then the contents of its arrays. Nothing is pickled."""

import collections
import enum
import importlib
import io
import json
import math
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_SCALARS = frozenset({type(None), bool, int, float, str})
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}


class NotPlainError(Exception):
    """The value holds an object that we could not make again."""


def encode(value: object, exact: bool = True) -> bytes:
    """Unless `exact`, an enum becomes its value, and a subclass of dict or tuple its base."""
    return b"".join(_chunks(value, exact))


def checksum(value: object) -> int:
    """Tells whether a plain value has changed, with no copy of its arrays."""
    total = _Sum()
    summer = _Summer(total)
    summer.fast = True  # goes by contents, and not by which objects are the same
    try:
        summer.dump(value)
    except (ValueError, RecursionError):
        raise NotPlainError("value that holds itself") from None
    return total.value


class _Sum:
    value = 0

    def write(self, data: bytes | memoryview) -> None:
        self.value = zlib.crc32(data, self.value)


class _Summer(pickle.Pickler):
    """Walks the built-in containers at the speed of C. Nothing keeps or loads what it writes."""

    def reducer_override(self, value: object) -> Any:
        if value is tuple:
            return NotImplemented
        if isinstance(value, np.number | np.bool_):
            return tuple, (value.dtype.char, value.tobytes())
        if type(value) is collections.deque:
            return tuple, (list(value), value.maxlen)
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            contents = np.ascontiguousarray(value).data
            return tuple, (value.dtype.str, value.shape, zlib.crc32(contents))
        total = _Sum()
        for chunk in _chunks(value, exact=True):
            total.write(chunk)
        return tuple, (total.value,)


def decode(encoded: bytes) -> Any:
    stream = io.BytesIO(encoded)
    return _from_json(json.loads(stream.readline()), stream.read)


def is_scalar(value: object) -> bool:
    return type(value) in _SCALARS or isinstance(value, np.generic | bytes)


def _chunks(value: object, exact: bool) -> list[bytes | memoryview]:
    contents: list[bytes | memoryview] = []
    try:
        line = json.dumps(_to_json(value, contents, exact))
    except RecursionError:
        raise NotPlainError("value that holds itself") from None
    return [f"{line}\n".encode(), *contents]


def _to_json(value: Any, contents: list[bytes | memoryview], exact: bool) -> object:
    """A scalar as it is, and anything else as a list that begins with the name of its kind."""
    kind = type(value)
    if kind in _SCALARS:
        return value

    def each(items: Any) -> list[object]:
        return [_to_json(item, contents, exact) for item in items]

    if kind in _SEQUENCES.values():
        return [kind.__name__, each(value)]
    if kind in _MAPPINGS.values():
        return [kind.__name__, each(value.items())]
    if kind is collections.defaultdict and value.default_factory in _FACTORIES.values():
        return ["defaultdict", each(value.items()), value.default_factory.__name__]
    if kind is collections.deque:
        return ["deque", each(value), value.maxlen]
    if kind is bytes:
        contents.append(value)
        return ["bytes", len(value)]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcSUMm":
        contents.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return ["array" if kind is np.ndarray else "number", value.dtype.str, value.shape]
    if kind is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
        return ["generator", value.bit_generator.state]
    if isinstance(value, Path):
        return ["path", str(value)]
    if kind is getattr(sys.modules.get("torch"), "Tensor", None):
        try:
            return ["tensor", *each([value.numpy() if exact else value.numpy(force=True)])]
        except (RuntimeError, TypeError):  # it has gradients, is on a GPU, or is in bfloat16
            raise NotPlainError("Tensor") from None
    if kind is getattr(sys.modules.get("torch.nn"), "Parameter", None):
        return ["parameter", *each([value.detach()]), value.requires_grad]
    if not exact and isinstance(value, enum.Enum):
        return _to_json(value.value, contents, exact)
    for base in () if exact else (dict, list, tuple):
        if isinstance(value, base):
            return _to_json(base(value), contents, exact)
    raise NotPlainError(kind.__name__)


def _from_json(node: Any, read: Callable[[int], bytes]) -> Any:
    def each(items: list) -> list:
        return [_from_json(item, read) for item in items]

    match node:
        case [kind, items] if kind in _SEQUENCES:
            return _SEQUENCES[kind](each(items))
        case [kind, items] if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(each(items)))
        case ["defaultdict", items, factory]:
            return collections.defaultdict(_FACTORIES[factory], each(items))
        case ["deque", items, longest]:
            return collections.deque(each(items), longest)
        case ["bytes", size]:
            return read(size)
        case ["array" | "number" as kind, dtype, shape]:
            size = np.dtype(dtype).itemsize * math.prod(shape)
            array = np.frombuffer(read(size), dtype).reshape(shape).copy()
            return array if kind == "array" else array[()]
        case ["generator", state]:
            generator = np.random.default_rng(0)
            generator.bit_generator.state = state
            return generator
        case ["path", text]:
            return Path(text)
        case ["tensor", array]:
            return importlib.import_module("torch").from_numpy(_from_json(array, read))
        case ["parameter", tensor, is_learnt]:
            return importlib.import_module("torch.nn").Parameter(*each([tensor]), is_learnt)
    return node
