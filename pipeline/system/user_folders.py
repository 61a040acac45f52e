"""Folders that belong to this user alone, for what outlives a run."""

import contextlib
import os
import tempfile
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """Return a writable folder in the user's home, or failing that among the temporary files."""
    candidates = []
    with contextlib.suppress(RuntimeError):  # there is no home
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        candidates.append(Path(root, "paceline", name))
    with contextlib.suppress(OSError):
        candidates.append(Path(tempfile.gettempdir(), f"paceline-{name}-{user_id()}"))
    for folder in candidates:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if is_private(folder) and os.access(folder, os.W_OK):
                return folder
    return None


def is_private(folder: Path) -> bool:
    """Another user could have made the one among the temporary files."""
    try:
        return folder.lstat().st_uid == user_id() and os.access(folder, os.X_OK)
    except OSError:
        return False


def user_id() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0  # as Windows reports of every file
