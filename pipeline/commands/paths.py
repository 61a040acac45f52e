"""The paths that a user gives to a command, checked before the work and not after it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.system.files import write_atomically, writing


def run_folder(name: str) -> Path:
    path = Path(name).expanduser()
    if not path.is_dir():
        raise ConfigError(f"run: there is no folder {path}.")
    if not (path / "checkpoints").is_dir():
        inner = next(iter(sorted(path.glob("*/checkpoints"))), None)
        advice = f"Name one run, such as run={inner.parent}" if inner else "Is it a run folder?"
        raise ConfigError(f"run: {path} has no checkpoints. {advice}")
    return path


def output_file(name: str, key: str) -> Path:
    """A path that can be written, once its folders have been made."""
    path = Path(name).expanduser()
    with writing(path):
        if path.is_dir():
            raise ConfigError(f"{key}: {path} is a folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise ConfigError(f"{key}: you may not write in {path.parent}.")
    return path


def output_folder(name: str, file_names: Iterable[str]) -> Path:
    """A folder that is or can be made, and in which these files would replace none."""
    path = Path(name).expanduser()
    with writing(path):
        if taken := [file for file in file_names if (path / file).exists()]:
            raise ConfigError(f"out: {path} already has a {taken[0]}. Choose another folder.")
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise ConfigError(f"out: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise ConfigError(f"out: you may not write in {nearest}.")
    return path


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        write_atomically(folder / name, contents)
