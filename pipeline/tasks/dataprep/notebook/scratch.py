"""A copy of the notebook's folder to run in, amid links to all else, and where its data is."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.system.files import writing
from pipeline.tasks.dataprep.notebook.document import Document
from pipeline.tasks.dataprep.notebook.overlay import Overlay

_MAX_BYTES, _MAX_FILES = 2 * 2**30, 50_000
_QUOTED_PATH = re.compile(r"""(?<=['"])(?:/|\.\./|[A-Za-z]:[\\/])[^'"\n*{}]{1,250}(?=['"])""")


class Scratch:
    def __init__(self, document: Document, paths: Sequence[str], root: Path) -> None:
        self._home, self.root = document.path.parent.resolve(), root
        self.folder = self.place_of(self._home)
        self.notes: list[str] = []
        self._given = dict(map(_pair, paths))
        self._files = _files_in(self._home)
        code = "\n".join(cell.source for cell in document.cells if cell.is_code)
        found = {path: self._found(path) for path in sorted(set(_QUOTED_PATH.findall(code)))}
        self._moves = self._given | {str(self._home): self._home}
        self._moves |= {old: new for old, new in found.items() if new}

    def place_of(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def reset(self) -> None:
        """Each run starts from the user's files, not from what the run before it wrote."""
        folders = filter(Path.is_dir, [Path.home().resolve(), *self._moves.values()])
        with writing(self.root):
            shutil.rmtree(self.root, ignore_errors=True)  # it follows no link
            self.root.symlink_to("/")
            for path in [*folders, *self._files]:
                if os.access(path, os.R_OK):
                    Overlay(str(self.root)).owned(str(path))

    def with_local_paths(self, source: str) -> str:
        moves = {old: str(self.place_of(new)) for old, new in self._moves.items()}
        olds = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
        return re.sub(rf"""(?<=['"])({olds})(?=['"/\\])""", lambda old: moves[old[0]], source)

    def _found(self, path: str) -> Path | None:
        """A file of the same name, if there is just one, for a path that leads nowhere."""
        given = [old for old in self._given if f"{path}/".startswith(f"{old}/")]
        old = max(given, key=len, default=None)
        target = Path(f"{self._given[old]}{path[len(old) :]}") if old else self._home / path
        if os.path.exists(target):  # noqa: PTH110 (this one never raises)
            return None
        name = re.split(r"[\\/]", path)[-1]
        files = _files_in(self._given[old]) if old else self._files
        alike = [file for file in files if file.name == name and file.is_file()]
        if len(alike) != 1:
            return None
        self.notes.append(f"There is no {path}, so {alike[0]} stands in for it.")
        return alike[0]


def _pair(text: str) -> tuple[str, Path]:
    old, _, new = text.partition("=")
    if not old.rstrip("/") or not new:
        raise ConfigError(f"paths: write {text!r} as OLD=NEW, as in paths=[/kaggle/input=data].")
    if not (path := Path(new).expanduser().resolve()).exists():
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
