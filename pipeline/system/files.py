"""Writes that a kill or a full disk cannot leave half done."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pipeline.errors import StorageError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failed write by its file and cause."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def replacing(path: Path, keep_old_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file to write. `path` holds its old bytes or all the new ones, whenever we are stopped."""
    draft = path.with_name(f".{path.name}.tmp")
    with writing(path):
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if keep_old_as is not None and path.exists():
                _keep(path, keep_old_as)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def _keep(path: Path, copy: Path) -> None:
    copy.unlink(missing_ok=True)
    try:
        copy.hardlink_to(path)
    except OSError:  # some network and FAT drives have no links
        with path.open("rb") as old, replacing(copy) as file:
            shutil.copyfileobj(old, file)
