"""Checkpoint files: tensors and plain data only, under a format version."""

import contextlib
import enum
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.artifacts.checkpoint_limits import (
    MAX_DEPTH,
    PastLimitError,
    check_archive,
    check_contents,
    check_written,
)
from pipeline.errors import PacelineError, RunError
from pipeline.migrations.checkpoints import upgrade_checkpoint
from pipeline.system.files import replacing, writing
from pipeline.system.limits import LimitError, check_size
from pipeline.system.messages import logger

FORMAT_VERSION = 2
_OUR_LEVELS = 20  # of nesting, kept free for what a checkpoint puts around a user's state
_ARRAY = "__ndarray__"  # marks a tensor that stands for a NumPy array


class DamagedCheckpointError(RunError):
    """The file is cut short, altered, or not a checkpoint."""


class RefusedCheckpointError(DamagedCheckpointError):
    """The file is past a limit that no checkpoint of ours reaches."""


def checkpoint_path(run_dir: Path, name: str) -> Path:
    return run_dir / "checkpoints" / f"{name}.pt"


def save_checkpoint(run_dir: Path, name: str, contents: dict[str, Any]) -> None:
    """A new `last` moves the old one to `previous`."""
    path = checkpoint_path(run_dir, name)
    contents = portable(contents, name, MAX_DEPTH - 2)
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    with replacing(path, checkpoint_path(run_dir, "previous") if name == "last" else None) as file:
        try:
            torch.save({"format_version": FORMAT_VERSION} | contents, file)
        except RuntimeError as error:  # torch hides the OSError of a failed write behind this
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None
        check_written(file, path)


def portable(item: Any, where: str, levels: int = MAX_DEPTH - _OUR_LEVELS) -> Any:
    """Built-in types and CPU tensors only, or `weights_only` could never load the file."""
    if levels < 0:
        raise RunError(f"A checkpoint cannot hold {where:.200}: it is nested too deeply.")
    if isinstance(item, torch.Tensor):
        return item.cpu()
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        return {_ARRAY: torch.from_numpy(item.copy())}
    if isinstance(item, dict):
        return {
            portable(key, where): portable(value, f"{where}/{key}", levels - 1)
            for key, value in item.items()
        }
    if isinstance(item, list | tuple):
        items = [portable(value, where, levels - 1) for value in item]
        return items if isinstance(item, list) else tuple(items)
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


def load_tensors(path: Path) -> Any:
    """What `torch.save` wrote, if it is sound, within the limits, and holds no objects."""
    try:
        if path.is_fifo():  # opening it would wait for a writer
            raise _damaged(path)
        file = path.open("rb")
    except OSError as error:
        raise RunError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    try:
        with file:
            check_archive(file, path)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        check_contents(contents)
    except PastLimitError as error:
        raise RefusedCheckpointError(f"{path} is refused: {error}.") from None
    except PacelineError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or "can't allocate memory" in str(error):
            raise RunError(f"There is not enough free memory to read {path}.") from None
        raise _damaged(path) from None
    return contents


def read_checkpoint(path: Path) -> dict[str, Any]:
    contents = load_tensors(path)
    if not isinstance(contents, dict) or not isinstance(contents.get("format_version"), int):
        raise _damaged(path)
    if contents["format_version"] > FORMAT_VERSION:
        raise RunError(
            f"{path} has format version {contents['format_version']}, and this Paceline reads up "
            f"to {FORMAT_VERSION}. Upgrade Paceline to open it."
        )
    if not {"config", "spaces", "model", "env_step"} <= contents.keys():
        raise _damaged(path)
    try:
        check_size(contents["config"], "its config")
        contents = _with_arrays(contents)
        if contents["format_version"] < FORMAT_VERSION:
            upgrade_checkpoint(contents)
        return contents
    except LimitError as error:
        raise RefusedCheckpointError(f"{path} is refused: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError):  # a part is amiss
        raise _damaged(path) from None


def _damaged(path: Path) -> DamagedCheckpointError:
    return DamagedCheckpointError(f"{path} is damaged, or is not a Paceline checkpoint.")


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
    reason = ""
    for path in (checkpoint_path(run_dir, name) for name in ("last", "previous")):
        if not path.exists():
            continue
        try:
            contents = read_checkpoint(path)
        except DamagedCheckpointError as error:
            damaged.append(path)
            reason = f" {error}" if isinstance(error, RefusedCheckpointError) else reason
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
        raise DamagedCheckpointError(f"No sound checkpoint is left. {fault}: {names}.{reason}")
    return None
