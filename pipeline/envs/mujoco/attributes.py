"""Saving what a task keeps on `self` as plain data, and putting it back into a new task.

Nothing is unpickled, and loading calls no function that the saved data names.
"""

import enum
import re
from datetime import datetime
from pathlib import Path, PurePath
from types import MethodType
from typing import Any

import numpy as np

from pipeline.envs.mujoco.containers import Containers, class_name, digest, is_inert

_SCALARS = type(None), bool, int, float, str
_MISSING = object()
_SHORTEST_SECRET = 4
# What `Containers` adds to describe one, and the members of a set, which come in any order.
_NO_FIXED_TEXT = re.compile(r" (algorithm|factory)$| (keys|member)\[")

Saved = None | bool | int | float | str | dict[str, Any]  # a scalar, or a node with a "kind"


class Attributes:
    """Made just after the task. A new task has a counterpart of each object that this one has
    now, at the same path. Those are filled in place, and later ones are made anew."""

    def __init__(self, task: object, skipped: frozenset[str], arrays: dict[str, np.ndarray]):
        self.task = task
        self.containers = Containers(task, skipped)
        self.originals: dict[str, object] = {}
        self.digests: dict[str, str | None] = {}  # of the originals that cannot be looked into
        self.texts: dict[str, str] = {}  # by path. One may hold a secret, so no checkpoint does
        first = _Saver(self, arrays)
        first.save_all()
        self.originals = first.objects
        self.digests = first.digests
        self.texts = first.texts

    def save(self, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """`arrays` are saved by others, and views of them stay views. `unsaved` names the rest."""
        saver = _Saver(self, arrays)
        return {"roots": saver.save_all(), "unsaved": saver.unsaved}

    def load(self, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[str]:
        """Returns the attributes that could not be brought back."""
        loader = _Loader(self, arrays)
        for root in state["roots"]:
            loader.load(root)
        return list(dict.fromkeys(state["unsaved"] + loader.unloaded))


class _Saver:
    def __init__(self, attributes: Attributes, arrays: dict[str, np.ndarray]) -> None:
        self._attributes = attributes
        self._arrays = arrays
        self._original_paths = {id(item): path for path, item in attributes.originals.items()}
        self._text_paths = {text: path for path, text in attributes.texts.items()}
        self._paths: dict[int, str] = {}
        self.texts: dict[str, str] = {}
        self.objects: dict[str, object] = {}  # also keeps them alive, and so their ids unique
        self.digests: dict[str, str | None] = {}
        self.unsaved: list[str] = []

    def save_all(self) -> list[Saved]:
        roots = self._attributes.containers.roots()
        return [self._save(item, path) for path, item in roots.items()]

    def _save(self, item: Any, path: str) -> Saved:
        if type(item) is str and not _NO_FIXED_TEXT.search(path):
            return self._save_text(item, path)
        if type(item) in _SCALARS:
            return item
        if node := self._save_value(item, path):
            return node
        return self._save_object(item, path)

    def _save_text(self, text: str, path: str) -> Saved:
        """One that the task began with, such as an option, is taken from the new task."""
        self.texts[path] = text
        if len(text) >= _SHORTEST_SECRET and text in self._text_paths:
            is_in_place = self._attributes.texts.get(path) == text
            return {"kind": "text", "path": path if is_in_place else self._text_paths[text]}
        return text

    def _save_value(self, item: Any, path: str) -> Saved:
        """Anything whose identity does not matter, or else None."""
        if isinstance(item, np.ndarray | np.generic) and not item.dtype.hasobject:
            if isinstance(item, np.generic):
                return {"kind": "scalar", "array": self._save_array(np.array(item), path)}
            if type(item) is np.ndarray:
                return self._save_array(item, path)
        if type(item) is np.ndarray:  # of objects
            members = self._save(tuple(item.flat), path)
            return {"kind": "objects", "items": members, "shape": item.shape}
        if isinstance(item, enum.Enum):
            value = self._save(item.value, path)
            return {"kind": "enum", "class": class_name(type(item)), "value": value, "path": path}
        if isinstance(item, tuple | frozenset):
            way = f"{path} member" if isinstance(item, frozenset) else path
            items = [self._save(part, f"{way}[{i}]") for i, part in enumerate(item)]
            return {"kind": "tuple", "class": class_name(type(item)), "items": items, "path": path}
        if isinstance(item, MethodType) and item.__self__ is self._attributes.task:
            return {"kind": "method", "name": item.__name__, "path": path}
        if isinstance(item, bytes):
            return {"kind": "bytes", "text": item.hex()}
        if isinstance(item, PurePath):
            return {"kind": "path", "text": str(item)}
        if type(item) is datetime and item.tzinfo is None:
            return {"kind": "datetime", "text": item.isoformat()}
        return None

    def _save_array(self, array: np.ndarray, path: str) -> Saved:
        """As a view of its memory, which other arrays may share."""
        dtype = np.lib.format.dtype_to_descr(array.dtype)
        node: dict[str, Any] = {"kind": "array", "dtype": dtype, "shape": array.shape}
        for name, memory in self._arrays.items():
            if array.size and 0 <= array.ctypes.data - memory.ctypes.data < memory.nbytes:
                return node | _place(array, memory) | {"field": name}
        memory = array
        while isinstance(memory.base, np.ndarray):
            memory = memory.base
        if not (array.size and _is_dense(memory) and type(memory) is np.ndarray):
            array = memory = array.copy()
        return node | _place(array, memory) | {"memory": self._save_object(memory, path)}

    def _save_object(self, item: Any, path: str) -> Saved:
        if id(item) in self._paths:
            return {"kind": "again", "path": self._paths[id(item)]}
        while path in self.objects:  # two keys of a dict may print alike
            path += "'"
        self._paths[id(item)] = path
        self.objects[path] = item
        node: dict[str, Any] = {"path": path, "original": self._original_paths.get(id(item))}
        if type(item) is np.ndarray:
            return node | {"kind": "memory", "bytes": _bytes_of(item).copy()}
        parts = self._attributes.containers.parts(item)
        if parts is None:
            self._check_unchanged(item, path, node["original"] or path)
            return node | {"kind": "opaque"}
        saved = {label: self._save(part, path + label) for label, part in parts.items()}
        return node | {"kind": "container", "class": class_name(type(item)), "parts": saved}

    def _check_unchanged(self, item: object, path: str, original: str) -> None:
        """A new task has what this one began with, so only a change would be lost."""
        if not is_inert(item):
            now = self.digests[path] = digest(item)
            if now is None or now != self._attributes.digests.get(original):
                self.unsaved.append(path)


class _Loader:
    def __init__(self, attributes: Attributes, arrays: dict[str, np.ndarray]) -> None:
        self._originals = attributes.originals
        self._texts = attributes.texts
        self._containers = attributes.containers
        self._task = attributes.task
        self._arrays = arrays
        self._loaded: dict[str, object] = {}
        self.unloaded: list[str] = []

    def load(self, saved: Saved) -> Any:
        if not isinstance(saved, dict):
            return saved
        loaders = {
            "again": lambda node: self._loaded[node["path"]],
            "array": self._load_array,
            "bytes": lambda node: bytes.fromhex(node["text"]),
            "container": self._load_container,
            "datetime": lambda node: datetime.fromisoformat(node["text"]),
            "enum": self._load_enum,
            "memory": self._load_memory,
            "method": self._load_method,
            "objects": self._load_objects,
            "opaque": self._load_opaque,
            "path": lambda node: Path(node["text"]),
            "scalar": lambda node: self.load(node["array"])[()],
            "text": self._load_text,
            "tuple": self._load_tuple,
        }
        return loaders[saved["kind"]](saved)

    def _load_array(self, node: dict[str, Any]) -> np.ndarray:
        memory = self._arrays[node["field"]] if "field" in node else self.load(node["memory"])
        dtype = np.lib.format.descr_to_dtype(node["dtype"])
        if dtype.hasobject:
            raise ValueError("The saved task is damaged: an array of it holds objects.")
        view = np.ndarray(node["shape"], dtype, _bytes_of(memory), node["offset"], node["strides"])
        is_whole = view.__array_interface__ == memory.__array_interface__
        return memory if is_whole else view

    def _load_objects(self, node: dict[str, Any]) -> np.ndarray:
        return np.fromiter(self.load(node["items"]), object).reshape(node["shape"])

    def _load_memory(self, node: dict[str, Any]) -> np.ndarray:
        memory = self._originals.get(node["original"])
        if not (isinstance(memory, np.ndarray) and memory.nbytes == node["bytes"].nbytes):
            memory = node["bytes"].copy()
        elif memory.flags.writeable:
            _bytes_of(memory)[:] = node["bytes"]
        self._loaded[node["path"]] = memory
        return memory

    def _load_container(self, node: dict[str, Any]) -> object:
        item = self._originals.get(node["original"], _MISSING)
        if class_name(type(item)) != node["class"]:
            item = self._containers.empty(node["class"], node["parts"])
        self._loaded[node["path"]] = item
        parts = {label: self.load(part) for label, part in node["parts"].items()}
        if item is None:
            return self._give_up(node)
        self._containers.fill(item, parts)
        return item

    def _load_opaque(self, node: dict[str, Any]) -> object:
        self._loaded[node["path"]] = self._originals.get(node["original"] or node["path"])
        return self._loaded[node["path"]]

    def _load_text(self, node: dict[str, Any]) -> object:
        return self._texts[node["path"]] if node["path"] in self._texts else self._give_up(node)

    def _load_tuple(self, node: dict[str, Any]) -> object:
        items = [self.load(item) for item in node["items"]]
        kind = self._containers.find_class(node["class"])
        if kind is frozenset:
            return frozenset(items)
        return tuple.__new__(kind if kind and issubclass(kind, tuple) else tuple, items)

    def _load_enum(self, node: dict[str, Any]) -> object:
        kind = self._containers.find_class(node["class"], enum.Enum)
        return kind(self.load(node["value"])) if kind else self._give_up(node)

    def _load_method(self, node: dict[str, Any]) -> object:
        if callable(getattr(type(self._task), node["name"], None)):
            return getattr(self._task, node["name"])
        return self._give_up(node)

    def _give_up(self, node: dict[str, Any]) -> object:
        self.unloaded.append(node["path"])
        self._loaded[node["path"]] = self._originals.get(node["path"])
        return self._loaded[node["path"]]


def _is_dense(array: np.ndarray) -> bool:
    """Whether it fills its memory, with its axes in any order."""
    return np.shares_memory(array.ravel("K"), array) and min(array.strides, default=1) > 0


def _bytes_of(memory: np.ndarray) -> np.ndarray:
    return memory.ravel("K").view(np.uint8)


def _place(array: np.ndarray, memory: np.ndarray) -> dict[str, Any]:
    return {"offset": array.ctypes.data - memory.ctypes.data, "strides": array.strides}
