"""The YAML files that a sweep composes its jobs from, and the copy that fixes them.

The copy is of their text, so `${oc.env:KEY}` stays a reference.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.parts import CONF_DIR
from pipeline.errors import RunError
from pipeline.system.files import write_atomically, writing

_OURS = "paceline"
_USERS = "user"


@dataclass(frozen=True)
class ConfigFiles:
    config_dir: Path | None  # the user's
    conf_dir: Path = CONF_DIR


@dataclass(frozen=True)
class Copy:
    """Of all of `conf/`, and of those of the user's files that the sweep reads."""

    folder: Path
    config_dir: str | None  # its place in the copy: deeper, if `experiment=../x` leads above it

    @classmethod
    def make(cls, folder: Path, config_dir: Path | None, used: Iterable[Path]) -> "Copy":
        _copy(CONF_DIR.rglob("*.yaml"), CONF_DIR, folder / _OURS)
        if config_dir is None:
            return cls(folder, None)
        config_dir = config_dir.resolve()
        paths = [*used, *config_dir.glob("hydra/launcher/*.yaml")]  # the launcher may change
        top = Path(os.path.commonpath([config_dir, *paths]))
        _copy(paths, top, folder / _USERS)
        place = config_dir.relative_to(top)
        with writing(folder):
            (folder / _USERS / place).mkdir(parents=True, exist_ok=True)
        return cls(folder, place.as_posix())

    @property
    def files(self) -> ConfigFiles:
        if self.config_dir is None:
            return ConfigFiles(None, self.folder / _OURS)
        return ConfigFiles(self.folder / _USERS / self.config_dir, self.folder / _OURS)

    def contents(self) -> dict[Path, bytes]:
        if not (self.folder / _OURS / "config.yaml").is_file():
            raise RunError(f"The sweep has lost its copy of the config files, {self.folder}.")
        paths = sorted(filter(Path.is_file, self.folder.rglob("*.yaml")))
        return {path.relative_to(self.folder): path.read_bytes() for path in paths}

    def changed_originals(self, config_dir: Path | None) -> list[Path]:
        changed = []
        for name, text in self.contents().items():
            original = self._original(name, config_dir)
            if not original.is_file() or original.read_bytes() != text:
                changed.append(original)
        return changed

    def _original(self, name: Path, config_dir: Path | None) -> Path:
        if name.is_relative_to(_OURS):
            return CONF_DIR / name.relative_to(_OURS)
        way = os.path.relpath(name, Path(_USERS, self.config_dir or ""))
        return Path(os.path.normpath((config_dir or Path()).resolve() / way))


def _copy(paths: Iterable[Path], source: Path, target: Path) -> None:
    for path in paths:
        copy = target / path.relative_to(source)
        with writing(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(copy, path.read_bytes())
