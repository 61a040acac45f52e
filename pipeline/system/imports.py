"""Finding the user's own classes by name."""

import contextlib
import functools
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError


@contextlib.contextmanager
def restoring_import_path() -> Iterator[None]:
    """`import_object` adds the current folder for good, as a module may import more later."""
    folder = str(Path.cwd())
    was_there = folder in sys.path
    try:
        yield
    finally:
        if not was_there and folder in sys.path:
            sys.path.remove(folder)


def import_object(name: str, key: str) -> Any:
    """The module or `module.attribute` that config key `key` names, also in the current folder."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if any(frame.name == "<module>" for frame in frames):  # a bug in the module, not its name
            raise
        raise ConfigError(f"{key}: cannot import '{name}' ({error}).") from None


def bind_target(node: Mapping[str, Any], key: str) -> functools.partial:
    """The callable of a `{_target_: name, ...}` node, with the other entries as its keywords."""
    keywords = dict(node)
    target = keywords.pop("_target_", None)
    if not isinstance(target, str):
        raise ConfigError(f"{key} needs a _target_, such as {{_target_: my_module.MyClass}}.")
    return functools.partial(import_object(target, key), **keywords)


def instantiate(node: Mapping[str, Any], key: str) -> Any:
    """Wrong keywords are the config's fault. Any other exception keeps the user's traceback."""
    make = bind_target(node, key)
    try:
        inspect.signature(make.func).bind(**make.keywords)
    except TypeError as error:
        raise ConfigError(f"{key}: cannot make {node['_target_']}: {error}.") from None
    return make()
