"""Keeping a call that is made again from touching the files that it wrote the first time."""

import builtins
import contextlib
import io
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

# A call may write a scratch file and read it back, so those that it makes anew are real.
_made_anew: set[str] = set()


@contextlib.contextmanager
def existing_files_protected() -> Iterator[None]:
    """Writes to them go nowhere. One that the call leaves open, as a log, is then appended to."""
    guard = _Guard()
    stand_ins: list[tuple[object, str, Callable]] = [
        (builtins, "open", guard.open),
        (io, "open", guard.open),
        *((os, name, _unless_protected) for name in ("remove", "unlink", "truncate", "rmdir")),
        *((os, name, _move) for name in ("rename", "replace")),
    ]
    if torch := sys.modules.get("torch"):  # it writes from C++
        stand_ins.append((torch, "save", _save))
    with contextlib.ExitStack() as undo:
        undo.callback(guard.reconnect)
        for module, name, stand_in in stand_ins:
            real = getattr(module, name)
            undo.callback(setattr, module, name, real)
            setattr(module, name, _in_this_thread(stand_in, real))
        yield


class _Guard:
    def __init__(self) -> None:
        self._diverted: list[tuple[weakref.ref[IO], str]] = []

    def open(self, real: Callable, file: Any, mode: str = "r", *args: Any, **options: Any) -> IO:
        if set(mode).isdisjoint("wax+") or options.get("opener") or not _is_protected(file):
            return real(file, mode, *args, **options)
        with tempfile.TemporaryFile() as sink:
            if "r" in mode:
                sink.write(Path(file).read_bytes())
                sink.seek(0)
            options["opener"] = lambda *_: os.dup(sink.fileno())
            opened = real(file, mode, *args, **options)
        self._diverted.append((weakref.ref(opened), os.path.realpath(file)))
        return opened

    def reconnect(self) -> None:
        for reference, path in self._diverted:
            if (file := reference()) is not None and not file.closed:
                file.flush()
                descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
                os.dup2(descriptor, file.fileno(), inheritable=False)
                os.close(descriptor)


def _in_this_thread(stand_in: Callable, real: Callable) -> Callable:
    thread = threading.get_ident()

    def choose(*args: Any, **options: Any) -> Any:
        if threading.get_ident() == thread:
            return stand_in(real, *args, **options)
        return real(*args, **options)

    return choose


def _is_protected(file: object, dir_fd: int | None = None) -> bool:
    """Notes a file that is about to be made."""
    if not isinstance(file, str | os.PathLike):
        return False
    if dir_fd is not None:  # as when a whole folder is removed
        return True
    path = os.path.realpath(file)
    if not os.path.lexists(path):
        _made_anew.add(path)
    return path not in _made_anew and (Path(path).is_file() or Path(path).is_dir())


def _unless_protected(real: Callable, path: Any, *args: Any, **options: Any) -> None:
    if not _is_protected(path, options.get("dir_fd")):
        with contextlib.suppress(FileNotFoundError):  # the first call removed it
            real(path, *args, **options)


def _move(real: Callable, source: Any, target: Any, **options: Any) -> None:
    if _is_protected(source):
        return
    with contextlib.suppress(FileNotFoundError):  # the first call moved it
        if _is_protected(target):
            Path(source).unlink()
        else:
            real(source, target, **options)


def _save(real: Callable, obj: object, f: Any, *args: Any, **options: Any) -> None:
    if not _is_protected(f):
        real(obj, f, *args, **options)
