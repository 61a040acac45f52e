"""Starts the notebook's kernel with a view of the file system in which writes go to copies.

The view is a tree of links to the real files. A write turns the folders on its way into folders of
links, and its file into a copy. Like the probe, this runs in the notebook's own interpreter.
"""

# pathlib would call the functions that are replaced here.
# ruff: noqa: PTH100, PTH118, PTH120

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import io
import itertools
import os
import posix  # the functions of `os`, which stay as they are here
import runpy
import shutil
import sys
from typing import Callable

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Overlay:
    """Each public method gives the path to use in place of the notebook's."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._exempt = os.path.dirname(root) + "/", "/dev/", "/proc/", "/sys/"

    def seen(self, path: str) -> str:
        """For reading."""
        steps = self._steps(path)
        for step in steps:
            if target := _target(step):
                return target + steps[-1][len(step) :]
        return steps[-1] if steps else path

    def listed(self, path: str) -> str:
        """For listing. A search such as `Path.rglob` would pass over subfolders that are links."""
        folder = self.seen(path)
        if folder.startswith(self._root):
            for child in list(posix.scandir(folder)):
                target = _target(child.path)
                if target and posix.access(f"{target}/.", os.F_OK) and not _target(target):
                    _replace_link(child.path)
        return folder

    def entry(self, path: str) -> str:
        """For making, renaming or removing a name."""
        steps = self._steps(path)
        for step in steps[:-1]:
            _replace_link(step)
        return steps[-1] if steps else path

    def owned(self, path: str) -> str:
        """For changing a file, or working in a folder."""
        entry = self.entry(path)
        if entry.startswith(self._root):
            _replace_link(entry)
        return entry

    def _steps(self, path: str) -> list[str]:
        """The root, and each place in the tree on the way to the path."""
        path = os.path.abspath(path)
        if f"{path}/".startswith(f"{self._root}/"):
            path = path[len(self._root) :]
        elif f"{path}/".startswith(self._exempt) and not path.startswith("/dev/shm/"):
            return []
        names = filter(None, path.split("/"))
        return list(itertools.accumulate(names, os.path.join, initial=self._root))


def _target(link: str) -> str | None:
    with contextlib.suppress(OSError):
        return os.path.join(os.path.dirname(link), posix.readlink(link))
    return None


def _replace_link(link: str) -> None:
    """By a folder of links, by a copy of the file, or by nothing if it leads nowhere."""
    if (target := _target(link)) is None:
        return
    if posix.access(f"{target}/.", os.F_OK):
        posix.unlink(link)
        posix.mkdir(link)
        for name in posix.listdir(target) if posix.access(target, os.R_OK) else ():
            posix.symlink(os.path.join(target, name), os.path.join(link, name))
    elif posix.access(target, os.F_OK):
        with io.FileIO(target) as original:
            posix.unlink(link)
            mode = posix.stat(target).st_mode | 0o600
            with io.FileIO(posix.open(link, os.O_WRONLY | os.O_CREAT, mode), "w") as copy:
                shutil.copyfileobj(original, copy)
    else:
        posix.unlink(link)


def _moved(path: object, move: Callable[[str], str]) -> object:
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
        return path
    moved = move(os.fsdecode(path))
    if moved == os.path.abspath(os.fsdecode(path)):
        return path
    return os.fsencode(moved) if isinstance(path, bytes) else moved


def _redirected(function: Callable, **moves: Callable[[str], str]) -> Callable:
    """`moves` are for its first parameters, by name."""

    def call(*args: object, **kwargs: object) -> object:
        if any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs):
            return function(*args, **kwargs)
        paths = [_moved(path, move) for path, move in zip(args, moves.values())]
        kwargs.update({key: _moved(kwargs[key], moves[key]) for key in moves if key in kwargs})
        return function(*paths, *args[len(paths) :], **kwargs)

    return functools.wraps(function)(call)


def _redirect_python(view: Overlay) -> None:
    moves: dict[str, dict[str, Callable[[str], str]]] = {
        "stat lstat statvfs access listdir listxattr getxattr": {"path": view.seen},
        "scandir": {"path": view.listed},
        "mkdir remove unlink": {"path": view.entry},
        "chdir rmdir truncate chmod chown utime setxattr": {"path": view.owned},
        "rename replace": {"src": view.entry, "dst": view.entry},
        "link": {"src": view.owned, "dst": view.entry},
        "symlink": {"src": str, "dst": view.entry},
    }
    for names, parameters in moves.items():
        for name in set(names.split()) & set(dir(os)):
            # Like a built-in function, a partial does not become a method where a class holds it.
            setattr(os, name, functools.partial(_redirected(getattr(os, name), **parameters)))
    plain_open = io.open

    def open_file(file: object, mode: str = "r", *args: object, **kwargs: object) -> object:
        move = view.owned if set(mode) & set("wax+") else view.seen
        return _redirected(plain_open, file=move)(file, mode, *args, **kwargs)

    def open_descriptor(path: object, flags: int, *args: object, **kwargs: object) -> object:
        move = view.owned if flags & _WRITING else view.seen
        return _redirected(posix.open, path=move)(path, flags, *args, **kwargs)

    builtins.open = io.open = functools.partial(open_file)  # type: ignore[assignment]
    os.open = functools.partial(open_descriptor)  # type: ignore[assignment]
    for name in {"shutil", "bz2", "tarfile"} & set(sys.modules):  # they hold the old functions
        importlib.reload(sys.modules[name])


def _redirect_libraries(view: Overlay) -> None:
    """Those that open files in compiled code, each as soon as it is imported."""

    def database(path: str) -> str:
        if path.startswith(("file:", ":memory:")):
            return path
        view.owned(f"{path}-wal")  # it may hold the latest rows
        return view.owned(path)

    waiting: dict[tuple[str, str], dict[str, Callable[[str], str]]] = {
        ("sqlite3.dbapi2", "connect"): {"database": database},
        ("pandas.io.parquet", "to_parquet"): {"df": str, "path": view.owned},
        ("pyarrow.parquet", "write_table"): {"table": str, "where": view.owned},
        ("pyarrow.parquet", "read_table"): {"source": view.seen},
        ("torch", "save"): {"obj": str, "f": view.owned},
    }
    plain_import = builtins.__import__

    def importing(*args: object, **kwargs: object) -> object:
        imported = plain_import(*args, **kwargs)  # type: ignore[arg-type]
        for key in list(waiting):
            module = sys.modules.get(key[0])
            if function := getattr(module, "__dict__", {}).get(key[1]):
                setattr(module, key[1], _redirected(function, **waiting.pop(key)))
        return imported

    builtins.__import__ = importing  # type: ignore[assignment]


def _forbid_programs(event: str, arguments: tuple) -> None:
    """An audit hook, for a system that cannot confine them."""
    if event == "os.exec":  # the child of a shell escape, whose cell then goes on
        os._exit(1)
    if event in ("subprocess.Popen", "os.system", "os.posix_spawn"):
        raise PermissionError("this system cannot keep another program from changing your files")


if __name__ == "__main__":
    overlay = Overlay(sys.argv.pop(1))
    _redirect_python(overlay)
    _redirect_libraries(overlay)
    if sys.argv.pop(1) == "unconfined":
        sys.addaudithook(_forbid_programs)
    runpy.run_module("ipykernel_launcher", run_name="__main__")
