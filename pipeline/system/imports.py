"""Finding the user's own classes by name."""

import contextlib
import functools
import inspect
import operator
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError

# What has been found in the user's script or notebook. A child process gets these from its parent.
objects_from_main: dict[str, Any] = {}
_MAIN_GUARD = re.compile(rb"^if\s+__name__\s*==\s*.__main__.", re.MULTILINE)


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


def search_current_folder() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def import_object(name: str, key: str) -> Any:
    """The module or `module.attribute` that config key `key` names, also in the current folder."""
    search_current_folder()
    module, attribute = [*re.split("[.:]", name, maxsplit=1), ""][:2]
    main = sys.modules["__main__"]
    try:
        if is_running_script(module):  # never a second copy of the running script
            if not attribute:
                return main
            if hasattr(main, attribute.partition(".")[0]):
                objects_from_main[name] = operator.attrgetter(attribute)(main)
        return objects_from_main[name] if name in objects_from_main else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if any(frame.name == "<module>" for frame in frames):  # a bug in the module, not its name
            raise
        advice = ""
        if module == "__main__":
            advice = (
                " It was defined in a script or notebook. Work from there, with pipeline.evaluate "
                "or pipeline.export, or move it to a module and name that in config.yaml."
            )
        raise ConfigError(f"{key}: cannot import '{name}' ({error}).{advice}") from None


def is_running_script(module: str) -> bool:
    return module in ("__main__", _script_name())


def with_script_name(value: Any) -> Any:
    """`__main__.MyEncoder` as `my_script.MyEncoder`, which other programs can import later."""
    if isinstance(value, Mapping):
        return {key: with_script_name(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_script_name, value))
    if isinstance(value, str) and value.startswith("__main__.") and (script := _script_name()):
        return script + value.removeprefix("__main__")
    return value


def _script_name() -> str | None:
    """The module name of the running script, if importing it would not start its work again."""
    main = sys.modules["__main__"]
    if not (file := getattr(main, "__file__", None)) or getattr(main, "__package__", None):
        return None
    path = Path(file)
    if not path.stem.isidentifier() or sys.modules.get(path.stem, main) is not main:
        return None
    return path.stem if path.is_file() and _MAIN_GUARD.search(path.read_bytes()) else None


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
