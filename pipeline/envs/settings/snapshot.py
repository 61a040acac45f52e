"""What an env's modules hold in this process, on its way to a child."""

import os
import sys
import tempfile
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import IO, Any

from pipeline.envs.settings.adoption import Setting, adopt
from pipeline.envs.settings.scope import Place, is_library, modules_behind, places_in
from pipeline.envs.settings.values import fingerprint, has_identity, is_plain, pack

_LARGE = 2**20  # bytes. Such a value waits in a file, as a child most likely has its equal
_ENTRY_LEVELS = 3


class ModuleSettings:
    """A process that unpickles this takes over the settings as they were at the first pickling."""

    def __init__(self, makers: tuple[object, ...] = ()) -> None:
        self._makers = makers
        self._by_module: dict[str, list[Setting]] | None = None
        self._files: list[IO[bytes]] = []
        self._named: set[int] = set()  # the ids of instances that have a place of their own

    def __reduce__(self) -> tuple:
        if self._by_module is None:
            modules = modules_behind(self._makers)
            places = {module.__name__: dict(_settings_of(module)) for module in modules}
            values = (value for found in places.values() for value in found.values())
            self._named = {id(value) for value in values if has_identity(value)}
            self._by_module = {name: list(self._describe_all(places[name])) for name in places}
        return _arrive, (os.getpid(), self._by_module)

    def _describe_all(self, places: dict[Place, object]) -> Iterator[Setting]:
        for place, value in places.items():
            yield from self._describe(place, (), value)

    def _describe(self, place: Place, keys: tuple, value: Any) -> Iterator[Setting]:
        digest = fingerprint(value)
        packed = None if digest is None else pack(value, self._named)
        sent = self._file_with(packed) if packed is not None and len(packed) > _LARGE else packed
        identity = id(value) if id(value) in self._named else None
        yield Setting(place, keys, type(value).__name__, digest, sent, identity)
        if packed is None and len(keys) < _ENTRY_LEVELS:  # its other entries can still be sent
            entries = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            for key, item in list(entries.items()):
                if isinstance(key, str | int) and not str(key).startswith("_"):
                    yield from self._describe(place, (*keys, key), item)

    def _file_with(self, packed: bytes) -> str:
        file = tempfile.NamedTemporaryFile(prefix="paceline")  # noqa: SIM115 - it goes when we do
        file.write(packed)
        file.flush()
        self._files.append(file)
        return file.name


def _settings_of(module: ModuleType) -> Iterator[tuple[Place, object]]:
    in_library = is_library(module)
    for place, value in places_in(module):
        if not in_library or _is_setting_of_library(place, value):
            yield place, value


def _is_setting_of_library(place: Place, value: object) -> bool:
    """Its other objects are caches and handles, which belong to one process."""
    function = getattr(value, "fget", None) if type(value) is property else value
    function = function.__func__ if type(function) in (staticmethod, classmethod) else function  # type: ignore[union-attr]
    if type(function) is FunctionType:
        name = function.__globals__.get("__name__", "")
        return name == "__main__" or (name in sys.modules and not is_library(sys.modules[name]))
    return not place[-1].startswith("_") and is_plain(value)


def _arrive(sender: int, by_module: dict[str, list[Setting]]) -> ModuleSettings:
    if sender != os.getpid():
        adopt(by_module)
    settings = ModuleSettings()
    settings._by_module = by_module
    return settings
