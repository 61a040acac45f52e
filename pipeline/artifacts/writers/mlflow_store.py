"""Where MLflow keeps a run, when that is a file or a folder on this machine."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import filelock

_SQLITE = "sqlite:///"


def store_address(setting: str, is_explicit: bool, earlier: str | None) -> str:
    """The tracking URI. One that depends on the working folder gives way to the `earlier` store."""
    path = local_path(setting)
    if path is None or (is_explicit and path.is_absolute()):
        return setting
    if earlier is not None and Path(earlier).exists():
        return _SQLITE + earlier if Path(earlier).is_file() else Path(earlier).absolute().as_uri()
    if setting.startswith(_SQLITE):
        _, mark, options = setting.partition("?")
        return f"{_SQLITE}{path.absolute()}{mark}{options}"
    return path.absolute().as_uri()


def local_path(address: str) -> Path | None:
    """None for a server."""
    if address.startswith(_SQLITE):
        return Path(address.removeprefix(_SQLITE).partition("?")[0])
    if address.startswith("file:"):
        return Path(url2pathname(urlsplit(address).path))
    if re.match(r"[\w+.-]{2,}:|databricks", address):
        return None
    return Path(address)


@contextlib.contextmanager
def alone_in(path: Path | None) -> Iterator[None]:
    """Jobs that start together would each create the store's tables and the experiment."""
    with contextlib.ExitStack() as held:
        if path is not None:
            lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), fallback_to_soft=False)
            with contextlib.suppress(OSError, NotImplementedError):  # read-only, or has no locks
                held.enter_context(lock)
        yield
