"""Finding the user's own classes by name."""

import functools
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError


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
