"""A copy of the notebook's folder to run in, and the data paths that must change for that."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.system.files import writing
from pipeline.tasks.dataprep.notebook.document import Document

_MAX_BYTES, _MAX_FILES = 2 * 2**30, 50_000
_QUOTED_PATH = re.compile(r"""(?<=['"])(?:/|\.\./|[A-Za-z]:[\\/])[^'"\n*{}]{1,250}(?=['"])""")
_DEPTH = 4  # so that "../data" stays within the scratch folder


class Scratch:
    def __init__(self, document: Document, paths: Sequence[str], root: Path) -> None:
        self._home, self._root = document.path.absolute().parent, root
        self.folder = root.joinpath(*["up"] * _DEPTH, self._home.name)
        self.notes: list[str] = []
        self._given = dict(map(_pair, paths))
        self._files = _files_in(self._home)
        self._copies = {file: self.folder / file.relative_to(self._home) for file in self._files}
        code = "\n".join(cell.source for cell in document.cells if cell.is_code)
        self._moves = {path: self._found(path) for path in sorted(set(_QUOTED_PATH.findall(code)))}

    def reset(self) -> None:
        """Each run starts from the user's files, not from what the run before it wrote."""
        with writing(self._root):
            shutil.rmtree(self._root, ignore_errors=True)
            self.folder.mkdir(parents=True)
            for original, copy in self._copies.items():
                if original.is_dir():
                    copy.mkdir(parents=True, exist_ok=True)
                elif os.access(original, os.R_OK):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(original, copy)

    def with_local_paths(self, source: str) -> str:
        moves = {old: new.as_posix() for old, new in self._given.items()}
        moves |= {str(self._home): self.folder.as_posix()}
        moves |= {old: new.as_posix() for old, new in self._moves.items() if new}
        olds = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
        return re.sub(rf"""(?<=['"])({olds})(?=['"/\\])""", lambda old: moves[old[0]], source)

    def _found(self, path: str) -> Path | None:
        """A file of the same name, if there is just one, for a path that leads nowhere."""
        given = [old for old in self._given if f"{path}/".startswith(f"{old}/")]
        old = max(given, key=len, default=None)
        target = Path(f"{self._given[old]}{path[len(old) :]}") if old else self._home / path
        if os.path.exists(target):  # noqa: PTH110 (this one never raises)
            if not old and path.startswith("..") and target.resolve() not in self._home.parents:
                self._copy_from_above(path)
            return None
        name = re.split(r"[\\/]", path)[-1]
        files = _files_in(self._given[old]) if old else self._files
        alike = [file for file in files if file.name == name and file.is_file()]
        if len(alike) != 1:
            return None
        self.notes.append(f"There is no {path}, so {alike[0]} stands in for it.")
        return alike[0] if old else self._copies[alike[0]]

    def _copy_from_above(self, path: str) -> None:
        original, copy = self._home / path, Path(os.path.normpath(self.folder / path))
        if self._root in copy.parents:
            files = [original, *(_files_in(original) if original.is_dir() else [])]
            self._copies |= {file: copy / file.relative_to(original) for file in files}


def _pair(text: str) -> tuple[str, Path]:
    old, _, new = text.partition("=")
    if not old.rstrip("/") or not new:
        raise ConfigError(f"paths: write {text!r} as OLD=NEW, as in paths=[/kaggle/input=data].")
    if not (path := Path(new).expanduser().absolute()).exists():
        raise ConfigError(f"paths: there is no {path}.")
    return old.rstrip("/"), path


def _files_in(folder: Path) -> list[Path]:
    """And folders, but for hidden ones and Python environments."""
    found, size = [], 0
    for path in _walk(folder):
        found.append(path)
        size += path.stat().st_size
        if size > _MAX_BYTES or len(found) > _MAX_FILES:
            raise ConfigError(
                f"{folder} holds over 2 GB or {_MAX_FILES:,} files, which is too much to copy. "
                "Give the notebook a folder of its own, and point to its data with paths=."
            )
    return found


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__pycache__"))
            and not any(
                map(os.path.exists, (here / name / x for x in ("pyvenv.cfg", "conda-meta")))
            )
            and not here.resolve().is_relative_to((here / name).resolve())  # a link to a parent
        ]
        yield from (here / name for name in folders)
        yield from filter(os.path.isfile, (here / name for name in files))
