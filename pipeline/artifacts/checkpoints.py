"""Checkpoint files: tensors and plain data only, under a format version."""

import contextlib
import enum
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.errors import RunError
from pipeline.system.files import replacing, writing
from pipeline.system.messages import logger

FORMAT_VERSION = 1
_ARRAY = "__ndarray__"  # marks a tensor that stands for a NumPy array


class DamagedCheckpointError(RunError):
    """The file is cut short, altered, or not a checkpoint."""


def checkpoint_path(run_dir: Path, name: str) -> Path:
    return run_dir / "checkpoints" / f"{name}.pt"


def save_checkpoint(run_dir: Path, name: str, contents: dict[str, Any]) -> None:
    """A new `last` moves the old one to `previous`."""
    path, contents = checkpoint_path(run_dir, name), portable(contents, name)
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    with replacing(path, checkpoint_path(run_dir, "previous") if name == "last" else None) as file:
        try:
            torch.save({"format_version": FORMAT_VERSION} | contents, file)
        except RuntimeError as error:  # torch hides the OSError of a failed write behind this
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def portable(item: Any, where: str) -> Any:
    """Built-in types and CPU tensors only, or `weights_only` could never load the file."""
    if isinstance(item, torch.Tensor):
        return item.cpu()
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        return {_ARRAY: torch.from_numpy(item.copy())}
    if isinstance(item, dict):
        return {portable(k, where): portable(v, f"{where}/{k}") for k, v in item.items()}
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(portable(v, where) for v in item)
    if isinstance(item, np.generic | enum.Enum):
        return portable(item.item() if isinstance(item, np.generic) else item.value, where)
    if item is None or type(item) in (bool, int, float, str, bytes):
        return item
    raise RunError(
        f"A checkpoint cannot hold the {type(item).__name__} at {where}. "
        "Use arrays, numbers, text, lists and dicts."
    )


def _with_arrays(item: Any) -> Any:
    if isinstance(item, dict):
        if _ARRAY in item:
            return item[_ARRAY].numpy()
        return {key: _with_arrays(value) for key, value in item.items()}
    return type(item)(map(_with_arrays, item)) if isinstance(item, list | tuple) else item


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise RunError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:  # torch.load never checks these sums
                raise zipfile.BadZipFile
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        newer = contents["format_version"] > FORMAT_VERSION
        if not newer and not {"config", "spaces", "model", "env_step"} <= contents.keys():
            raise KeyError
    except MemoryError:
        raise
    except Exception:
        raise DamagedCheckpointError(
            f"{path} is damaged, or is not a Paceline checkpoint."
        ) from None
    if newer:
        raise RunError(
            f"{path} has format version {contents['format_version']}, and this Paceline reads up "
            f"to {FORMAT_VERSION}. Upgrade Paceline to open it."
        )
    return _with_arrays(contents)


def read_best(run_dir: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged, and so nothing to protect."""
    path = checkpoint_path(run_dir, "best")
    with contextlib.suppress(DamagedCheckpointError):
        return read_checkpoint(path) if path.exists() else None
    return None


def read_latest(run_dir: Path, resuming: bool = False) -> dict[str, Any] | None:
    """The newest sound checkpoint of the training state, or None if none was ever written."""
    damaged: list[Path] = []
    weights_only: list[Path] = []
    for path in (checkpoint_path(run_dir, name) for name in ("last", "previous")):
        if not path.exists():
            continue
        try:
            contents = read_checkpoint(path)
        except DamagedCheckpointError:
            damaged.append(path)
            continue
        if resuming and "training" not in contents:  # such as a copy of best.pt
            weights_only.append(path)
            damaged.append(path)
            continue
        for bad in damaged:
            fault = "holds only weights" if bad in weights_only else "is damaged"
            logger.warning(f"{bad} {fault}. Using {path.name}, from step {contents['env_step']:,}.")
            if resuming:  # or the next save would keep it, in place of the sound one
                bad.replace(bad.with_suffix(".damaged"))
        return contents
    if damaged:
        names = " and ".join(map(str, damaged))
        fault = "Damaged, or with only weights" if weights_only else "Damaged"
        raise DamagedCheckpointError(f"No sound checkpoint is left. {fault}: {names}.")
    return None
