"""Data as it travels between ranks: JSON for its structure, and raw bytes for its arrays.

Unlike a pickle, a message cannot make its reader import a module or call a function.
"""

import enum
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import torch

from pipeline.errors import PacelineError, RunError

_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def encode(item: object) -> list[torch.Tensor]:
    """Flat tensors of bytes: the structure, and then each array. They may share `item`'s memory."""
    arrays: list[torch.Tensor] = []
    structure = json.dumps(_describe(item, arrays))
    return [_bytes_of(np.frombuffer(structure.encode(), np.uint8)), *arrays]


def decode(parts: Sequence[torch.Tensor]) -> object:
    try:
        structure = json.loads(parts[0].numpy().tobytes())
        return _build(structure, iter(parts[1:]))
    except (ValueError, TypeError, LookupError, RuntimeError, StopIteration) as error:
        raise RunError(f"Another rank sent a message that cannot be read: {error!r}") from None


def _describe(item: object, arrays: list[torch.Tensor]) -> object:
    """A JSON scalar, or a list of a tag and its fields. Appends the bytes of any array."""
    if item is None or type(item) in (bool, int, float, str):
        return item
    if isinstance(item, torch.Tensor):
        flat = item.detach().cpu().contiguous().view(-1)
        arrays.append(flat.view(torch.uint8) if len(flat) else torch.empty(0, dtype=torch.uint8))
        return ["tensor", str(item.dtype).removeprefix("torch."), list(item.shape)]
    if isinstance(item, np.ndarray) and item.dtype == object:
        return ["objects", item.shape, _describe(list(item.flat), arrays)]
    if isinstance(item, np.ndarray) and not item.dtype.hasobject:
        arrays.append(_bytes_of(item))
        return ["array", np.lib.format.dtype_to_descr(item.dtype), item.shape]
    if isinstance(item, np.generic):
        return ["scalar", _describe(np.asarray(item), arrays)]
    if isinstance(item, enum.Enum):
        return ["enum", _class_name(type(item)), _describe(item.value, arrays)]
    if isinstance(item, bytes):
        arrays.append(_bytes_of(np.frombuffer(item, np.uint8)))
        return ["bytes"]
    if isinstance(item, Path):
        return ["path", str(item)]
    if isinstance(item, PacelineError):
        return ["error", _class_name(type(item)), _describe(item.args, arrays)]
    if isinstance(item, dict):
        return ["dict", [_describe(pair, arrays) for pair in item.items()]]
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return ["named", _class_name(type(item)), _describe(tuple(item), arrays)]
    if isinstance(item, list | tuple | set | frozenset):
        tag = next(tag for tag, kind in _COLLECTIONS.items() if isinstance(item, kind))
        return [tag, [_describe(member, arrays) for member in item]]
    raise RunError(
        f"Under runner=distributed, a {type(item).__name__} cannot be sent to another rank. In "
        "call_envs and an env's state, use arrays, numbers, text, lists and dicts."
    )


def _build(node: object, arrays: Iterator[torch.Tensor]) -> object:
    match node:
        case None | bool() | int() | float() | str():
            return node
        case ["tensor", str(name), list(shape)]:
            return _tensor(next(arrays), name, shape)
        case ["objects", list(shape), ["list", list(members)]]:
            values = (_build(member, arrays) for member in members)
            return np.fromiter(values, object).reshape(shape)
        case ["array", description, list(shape)]:
            dtype = np.lib.format.descr_to_dtype(cast(list, description))
            return np.frombuffer(next(arrays).numpy(), dtype).reshape(shape)  # refuses objects
        case ["scalar", array]:
            return np.asarray(_build(array, arrays))[()]
        case ["enum", str(name), value]:
            return _loaded_class(name, enum.Enum)(_build(value, arrays))
        case ["bytes"]:
            return next(arrays).numpy().tobytes()
        case ["path", str(text)]:
            return Path(text)
        case ["error", str(name), ["tuple", list(members)]]:
            arguments = [_build(member, arrays) for member in members]
            return _loaded_class(name, PacelineError)(*arguments)
        case ["dict", list(pairs)]:
            return {_build(key, arrays): _build(value, arrays) for _, (key, value) in pairs}
        case ["named", str(name), ["tuple", list(members)]]:
            fields = [_build(member, arrays) for member in members]
            return tuple.__new__(_loaded_class(name, tuple), fields)
        case [str(tag), list(members)]:
            return _COLLECTIONS[tag](_build(member, arrays) for member in members)
    raise ValueError("unknown structure")


def _bytes_of(array: np.ndarray) -> torch.Tensor:
    if not array.nbytes:
        return torch.empty(0, dtype=torch.uint8)
    flat = np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"]).reshape(-1)
    return torch.from_numpy(flat.view(np.uint8))


def _tensor(data: torch.Tensor, dtype_name: str, shape: list[int]) -> torch.Tensor:
    dtype = vars(torch)[dtype_name]
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"{dtype_name} is no dtype")
    flat = data.view(dtype) if len(data) else torch.empty(0, dtype=dtype)
    return flat.reshape(shape)


def _class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _loaded_class(name: str, base: type) -> type:
    """A subclass of `base`, from a module that this process has imported of its own accord."""
    module, _, path = name.partition(":")
    found: object = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise RunError(
            f"Another rank sent a {path}, which this one has not imported from {module}. Define "
            "it beside the env, or use arrays, numbers, text, lists and dicts."
        )
    return found
