"""A child's side: taking over its parent's settings, as each module is imported."""

import contextlib
import dis
import importlib.abc
import importlib.util
import io
import itertools
import pickle
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pipeline.envs.settings.origins import names_for_one_process
from pipeline.envs.settings.scope import Place, functions_in
from pipeline.envs.settings.values import fingerprint
from pipeline.errors import ConfigError

_ABSENT = object()
_DATA_KINDS = ("int", "float", "str", "list", "tuple", "dict", "ndarray", "DataFrame")


class Setting(NamedTuple):
    place: Place
    keys: tuple  # within the value at that place, if the whole of it cannot be sent
    kind: str
    fingerprint: bytes | None
    packed: bytes | str | None  # a pickle from our parent, or the file that holds it
    identity: int | None  # its id in our parent, if other settings may hold that very object


def adopt(by_module: dict[str, list[Setting]]) -> None:
    """Now for the modules that are loaded, and for each other one when it is."""
    if _ADOPTER not in sys.meta_path:
        sys.meta_path.insert(0, _ADOPTER)
    _INSTANCES.expect(by_module)
    _ADOPTER.waiting.update(by_module)
    _ADOPTER.known.update(by_module)
    _ADOPTER.adopt_loaded()


class _Adopter(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.waiting: dict[str, list[Setting]] = {}
        self.known: set[str] = set()  # the modules that have waited
        self._finding: set[str] = set()
        self._imports_under_way = 0

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self.waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)
        return spec

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """A setting may refer to a module that is still being imported, so wait for them all."""
        self._imports_under_way += 1
        try:
            yield
        finally:
            self._imports_under_way -= 1
        if not self._imports_under_way:
            self.adopt_loaded()

    def adopt_loaded(self) -> None:
        for name in [name for name in self.waiting if name in sys.modules]:
            _adopt_in(sys.modules[name], self.waiting.pop(name, []))


_ADOPTER = _Adopter()


class _Loader(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with _ADOPTER.importing():
            self._loader.exec_module(module)


class _Instances:
    """What is one object in our parent, however many settings hold it, is one here too."""

    def __init__(self) -> None:
        self._places: dict[int, list[tuple[str, Setting]]] = {}
        self._found: dict[int, object] = {}

    def expect(self, by_module: dict[str, list[Setting]]) -> None:
        places: dict[int, list[tuple[str, Setting]]] = {}
        for name, settings in by_module.items():
            for setting in settings:
                if setting.identity is not None:
                    places.setdefault(setting.identity, []).append((name, setting))
        self._places |= places
        self._found = {key: item for key, item in self._found.items() if key not in places}

    def get(self, identity: int) -> object:
        if identity not in self._found:
            self._found[identity] = self._ours_or_theirs(self._places[identity])
        return self._found[identity]

    def _ours_or_theirs(self, places: list[tuple[str, Setting]]) -> object:
        for name, setting in places:
            with contextlib.suppress(AttributeError, LookupError):
                entries, _, key = _find(sys.modules[name], setting)
                if not _needs_adopting(sys.modules[name], setting, entries[key]):
                    return entries[key]
        return _load(places[0][1].packed)


_INSTANCES = _Instances()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, identity: int) -> object:
        return _INSTANCES.get(identity)


def _adopt_in(module: ModuleType, settings: list[Setting]) -> None:
    changes = []
    for setting in settings:
        try:
            entries, owner, key = _find(module, setting)
        except (AttributeError, LookupError):  # such as an entry of a cache
            continue
        if _needs_adopting(module, setting, entries.get(key, _ABSENT)):
            changes.append((owner, key, _unpack(module, setting)))
    for owner, key, value in changes:  # only now, as one value may refer to another's old one
        if isinstance(owner, dict):
            owner[key] = value
        else:
            setattr(owner, key, value)


def _find(module: ModuleType, setting: Setting) -> tuple[Any, Any, Any]:
    """The entries among which the setting is, their owner, and its key."""
    *way, key = setting.place
    owner: Any = module
    for name in way:
        owner = vars(owner)[name]
    if key in ("__defaults__", "__kwdefaults__"):
        owner = getattr(owner, "__func__", owner)
        entries = {key: getattr(owner, key)}
    else:
        entries = dict(vars(owner))
    for inner in setting.keys:
        value = entries[key]
        entries = owner = value if isinstance(value, dict) else value.__dict__
        key = inner
    if setting.keys and key not in entries:
        raise LookupError(key)
    return entries, owner, key


def _needs_adopting(module: ModuleType, setting: Setting, ours: object) -> bool:
    return _differs(ours, setting) and not _belongs_to_the_process(module, setting, ours)


def _differs(ours: object, setting: Setting) -> bool:
    if ours is _ABSENT or type(ours).__name__ != setting.kind:
        return True
    return setting.fingerprint is not None and fingerprint(ours) != setting.fingerprint


def _belongs_to_the_process(module: ModuleType, setting: Setting, ours: object) -> bool:
    """As `started` does in `if not started: start(); started = True`, or a lazy connection."""
    name = setting.place[-1]
    if not setting.keys and _is_made_for_the_process(module, name, ours):
        return True
    is_flag = setting.kind == "bool"
    is_handle = setting.packed is None or (ours is None and setting.kind not in _DATA_KINDS)
    if setting.packed is None and (setting.keys or _is_private(name)):
        return True
    if setting.keys or not (is_flag or is_handle):
        return False
    for function in functions_in(module, module):
        steps = list(dis.get_instructions(function))
        if _assigns(steps, name) and (setting.packed is None or _tests(steps, name)):
            return True
    return False


def _is_made_for_the_process(module: ModuleType, name: str, ours: object) -> bool:
    """A single name or number. A table that holds one may hold true settings too."""
    is_single = isinstance(ours, str | int | PurePath | UUID | TemporaryDirectory)
    homes = [module, *(sys.modules[other] for other in _ADOPTER.known if other in sys.modules)]
    return is_single and any(
        name in names_for_one_process(home)
        for home in homes
        if home is module or vars(home).get(name) is ours
    )


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _assigns(steps: list[dis.Instruction], name: str) -> bool:
    """To a global, or to an attribute of something other than `self`."""
    return any(
        step.argval == name and step.opname in ("STORE_GLOBAL", "STORE_ATTR")
        for before, step in itertools.pairwise(steps)
        if not (step.opname == "STORE_ATTR" and before.argval == "self")
    )


def _tests(steps: list[dis.Instruction], name: str) -> bool:
    return any(
        step.argval == name and after.opname.startswith(("POP_JUMP", "TO_BOOL"))
        for step, after in itertools.pairwise(steps)
    )


def _unpack(module: ModuleType, setting: Setting) -> object:
    try:
        if setting.identity is not None:
            return _INSTANCES.get(setting.identity)
        return _load(setting.packed)
    except Exception as error:
        name = ".".join([module.__name__, *setting.place])
        raise ConfigError(
            f"Your program has set {name} to a {setting.kind} that other processes cannot be "
            f"given ({error}), so their envs would differ. Set it in the module or in the env's "
            "constructor, or use env_manager=base, runner=serial and evaluator.workers=0."
        ) from None


def _load(packed: bytes | str | None) -> object:
    if packed is None:
        raise pickle.PicklingError("it cannot be pickled")
    data = Path(packed).read_bytes() if isinstance(packed, str) else packed
    return _Unpickler(io.BytesIO(data)).load()
