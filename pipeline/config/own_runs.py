"""A record, for each user, of the code and the variables that their own runs have named.

It goes by what a config says and not by where it lies, so a run may be moved or copied. It is kept
outside the run folder, so someone else's folder cannot claim to be in it.
"""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.config.references import has_expression
from pipeline.system.validation import dotted, is_under, to_plain

# These are recorded together: a secret that one's own env may have is not for any other env.
CODE_KEYS = (
    "policy.type",
    "model.encoder",
    "env.id",
    "env.data",
    "env.kwargs",
    "env.eval_kwargs",
    "env.wrappers",
    "env.train_wrappers",
    "callbacks",
    "loggers",
)


def mark_as_own(stored: Mapping[str, Any]) -> None:
    for entry in _entries(stored):
        record(entry)


def is_own(stored: Mapping[str, Any]) -> bool:
    return all(map(is_recorded, _entries(stored)))


def record(entry: bytes) -> None:
    """Where nothing can be written, the run is later treated like one from another machine."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(folder):
                (folder / hashlib.sha256(entry).hexdigest()).touch()
                return


def is_recorded(entry: bytes) -> bool:
    name = hashlib.sha256(entry).hexdigest()
    return any(_is_private(folder) and (folder / name).exists() for folder in _folders())


def _entries(stored: Mapping[str, Any]) -> list[bytes]:
    """One for all that names or feeds code, and one for each other reference to a variable."""
    settings = dotted(to_plain(stored))
    # A user's own policy takes keys of its own, which may say where a secret is sent.
    has_own_policy = "." in str(settings.get("policy.type"))
    code, references = [], []
    for key in sorted(settings):
        value = settings[key]
        for_policy = has_own_policy and key.startswith("policy.") and isinstance(value, str | list)
        if for_policy or is_under(key, CODE_KEYS):
            code.append((key, value))
        elif has_expression(value):
            references.append((key, value))
    return [ascii(item).encode() for item in (code, *references)]


def _folders() -> Iterator[Path]:
    """In the user's home, and in case that is read-only or absent, among the temporary files."""
    with contextlib.suppress(RuntimeError):
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        yield Path(state, "paceline", "own_runs")
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir(), f"paceline-own-runs-{_user_id()}")


def _is_private(folder: Path) -> bool:
    """Another user could have made the one among the temporary files."""
    try:
        return folder.lstat().st_uid == _user_id() and os.access(folder, os.X_OK)
    except OSError:
        return False


def _user_id() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0  # as Windows reports of every file
