"""The kinds of object that `Attributes` can look into: their parts, and how to put those back."""

import collections
import contextlib
import hashlib
import io
import logging
import pickle
import queue
import random
import sys
import sysconfig
import threading
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_DICTS = dict, collections.OrderedDict, collections.defaultdict, collections.Counter
_LISTS = list, collections.deque, set
_RANDOM = np.random.Generator, np.random.RandomState, random.Random
_BUILT_IN = (*_DICTS, *_LISTS, *_RANDOM, SimpleNamespace, tuple, frozenset)
_BIT_GENERATORS = "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}  # of a defaultdict
_INERT = io.IOBase, logging.Logger, ModuleType, type(threading.Lock()), type(threading.RLock())
_MODULES_OF_WRITERS = "_csv", "csv", "tempfile", "tqdm", "torch.utils.tensorboard", "tensorboardX"
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def class_name(kind: type) -> str:
    module = getattr(kind, "__module__", "")  # some classes of compiled extensions have none
    return f"{module}:{kind.__qualname__}".replace("__mp_main__", "__main__")


def is_inert(item: object) -> bool:
    """It holds nothing that an episode depends on, or only what the simulations save."""
    module = f"{type(item).__module__}."
    is_plumbing = any(module.startswith(f"{name}.") for name in (__package__, *_MODULES_OF_WRITERS))
    return isinstance(item, _INERT) or is_plumbing or (_is_mujocos(item) and not _has_id(item))


def _is_mujocos(item: object) -> bool:
    return type(item).__module__.partition(".")[0] == "mujoco"


def _has_id(item: object) -> bool:
    """A body, joint or the like, found by its name."""
    return isinstance(getattr(item, "id", None), int)


def digest(item: Any) -> str | None:
    """Tells whether an object has changed. None if there is no telling."""
    if _is_mujocos(item):
        return str(item.id)
    if isinstance(item, np.memmap) and not item.flags.writeable:
        return f"{item.filename}{item.shape}"
    if isinstance(item, type):
        return class_name(item)
    if isinstance(item, queue.Queue):
        item = list(item.queue)
    try:
        return hashlib.sha256(pickle.dumps(item)).hexdigest()
    except Exception:  # each library has its own way to refuse
        return None


class Containers:
    """A part's label continues the path to it, as in `self.goals[0].x`."""

    def __init__(self, task: object, skipped: frozenset[str]) -> None:
        self._task = task
        self._skipped = skipped
        self._package = type(task).__module__.partition(".")[0]
        self._found: dict[str, type | None] = {}

    def roots(self) -> dict[str, object]:
        """The task, and what it could change in place in its classes."""
        roots = {"self": self._task}
        for kind in filter(self._is_users, type(self._task).__mro__):
            for name, item in vars(kind).items():
                is_ours = name.startswith("__") or name in self._skipped
                is_copied = name == "reward_weights" and type(item) is dict  # onto each task
                if isinstance(item, (*_BUILT_IN, np.ndarray)) and not (is_ours or is_copied):
                    roots[f"{kind.__name__}.{name}"] = item
        return roots

    def parts(self, item: Any) -> dict[str, Any] | None:
        """None for an object that cannot be looked into."""
        kind = type(item)
        if kind in _DICTS:
            factory = getattr(getattr(item, "default_factory", None), "__name__", None)
            parts = {" keys": tuple(item), " factory": factory}
            return parts | {_label(key, i): value for i, (key, value) in enumerate(item.items())}
        if kind in _LISTS:
            members = frozenset(item) if kind is set else tuple(item)
            return {"": members, " length": getattr(item, "maxlen", None)}
        if kind in _RANDOM:
            return _random_parts(item)
        if kind is FunctionType:
            return {f" cell {i}": value for i, value in _closure(item)}
        if _is_torch(item, "Tensor"):
            return {" values": item.detach().cpu().numpy().copy()}
        if _is_torch(item, "Generator"):
            return {" state": item.get_state().numpy()}
        if self._saves_itself(item):
            return {".state_dict()": item.state_dict()}
        if item is self._task or self._is_plain_class(kind):
            return {f".{name}": getattr(item, name) for name in self._names(item)}
        return None

    def fill(self, item: Any, parts: dict[str, Any]) -> None:
        kind = type(item)
        if kind in _DICTS:
            item.clear()
            for key, value in zip(parts[" keys"], list(parts.values())[2:], strict=True):
                item[key] = value
        elif kind in _LISTS:
            item.clear()
            (item.update if kind is set else item.extend)(parts[""])
        elif kind in _RANDOM:
            _fill_random(item, parts)
        elif kind is FunctionType:
            for label, value in parts.items():
                item.__closure__[int(label.split()[-1])].cell_contents = value
        elif _is_torch(item, "Tensor"):
            item.data = sys.modules["torch"].tensor(parts[" values"], device=item.device)
        elif _is_torch(item, "Generator"):
            item.set_state(sys.modules["torch"].tensor(parts[" state"]))
        elif self._saves_itself(item):
            item.load_state_dict(parts[".state_dict()"])
        else:
            for name in self._names(item):
                object.__delattr__(item, name)
            for label, value in parts.items():
                if not label.startswith(".__"):  # a file must not choose a class, for one
                    object.__setattr__(item, label[1:], value)

    def empty(self, name: str, saved_parts: dict[str, Any]) -> object | None:
        """A new object for `fill`, made without any constructor of the user's. None if unknown."""
        kind: Any = self.find_class(name)
        if kind is collections.deque:
            return collections.deque(maxlen=saved_parts[" length"])
        if kind is collections.defaultdict:
            factory = _FACTORIES.get(saved_parts[" factory"])
            return factory and collections.defaultdict(factory)
        if kind is np.random.Generator:
            algorithm = saved_parts[" algorithm"]
            return kind(getattr(np.random, algorithm)()) if algorithm in _BIT_GENERATORS else None
        if kind in _BUILT_IN:
            return kind()
        if name == "torch:Tensor" and "torch" in sys.modules:
            return sys.modules["torch"].empty(0)
        is_plain = kind and self._is_plain_class(kind) and ".state_dict()" not in saved_parts
        return object.__new__(kind) if kind and is_plain and not hasattr(kind, "__del__") else None

    def find_class(self, name: str, base: type = object) -> type | None:
        """Among the built-in containers and the user's own classes. It imports nothing."""
        if name not in self._found:
            known = (kind for kind in _subclasses(base) if class_name(kind) == name)
            allowed = [
                k for k in known if k in _BUILT_IN or base is not object or self._is_users(k)
            ]
            self._found[name] = allowed[-1] if allowed else None
        found = self._found[name]
        return found if found and issubclass(found, base) else None

    def _names(self, item: object) -> list[str]:
        names = list(getattr(item, "__dict__", ()))
        if item is self._task:
            names = [name for name in names if name not in self._skipped]
        for kind in type(item).__mro__:
            slots = (n for n, slot in vars(kind).items() if isinstance(slot, MemberDescriptorType))
            names += [name for name in slots if hasattr(item, name)]
        return [name for name in names if not name.startswith("__")]

    def _saves_itself(self, item: object) -> bool:
        has_methods = hasattr(type(item), "state_dict") and hasattr(type(item), "load_state_dict")
        return has_methods and item is not self._task and not is_inert(item)

    def _is_plain_class(self, kind: type) -> bool:
        """All its state is in its attributes."""
        bases = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
        return kind is SimpleNamespace or (bool(bases) and all(map(self._is_users, bases)))

    def _is_users(self, kind: type) -> bool:
        package = str(kind.__module__).partition(".")[0]
        if package == "pipeline" or package in sys.stdlib_module_names - {"__main__"}:
            return False
        source = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self._package or not source.startswith(_LIBRARIES)


def _label(key: object, index: int) -> str:
    return f"[{key!r}]" if type(key) in (str, int) else f"[key {index}]"


def _is_torch(item: object, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get("torch"), name, ()))


def _closure(function: FunctionType) -> Iterator[tuple[int, object]]:
    for index, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            yield index, cell.cell_contents


def _subclasses(base: type) -> list[type]:
    found = {base: None}
    waiting = [base]
    while waiting:
        children: list[type] = type.__subclasses__(waiting.pop())
        new = [kind for kind in children if kind not in found]
        found |= dict.fromkeys(new)
        waiting += new
    return list(found)


def _random_parts(source: Any) -> dict[str, Any]:
    if isinstance(source, np.random.Generator):
        state = source.bit_generator.state
        return {" state": state, " algorithm": state["bit_generator"]}
    if isinstance(source, np.random.RandomState):
        return {" state": source.get_state(legacy=False)}
    return {" state": source.getstate()}


def _fill_random(source: Any, parts: dict[str, Any]) -> None:
    if isinstance(source, np.random.Generator):
        source.bit_generator.state = parts[" state"]
    elif isinstance(source, np.random.RandomState):
        source.set_state(parts[" state"])
    else:
        source.setstate(parts[" state"])
