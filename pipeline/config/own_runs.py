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

from pipeline.config.parts import OPEN_SECTIONS, is_own_class
from pipeline.config.references import has_expression, is_expression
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


def sections_with_own_class(settings: Mapping[str, Any]) -> list[str]:
    """Return the sections whose `type` names a user's class, given a config under dotted keys."""
    sections = []
    for name in OPEN_SECTIONS:
        kind = settings.get(f"{name}.type")
        # A variable is recorded in an entry of its own, but for `policy.type` in CODE_KEYS.
        if is_own_class(kind) and (name == "policy" or not is_expression(kind)):
            sections.append(name)
    return sections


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
    """Return one entry for all that names or feeds code, and one for each other variable read."""
    settings = dotted(to_plain(stored))
    own_sections = sections_with_own_class(settings)
    code = []
    references = []
    for key in sorted(settings):
        value = settings[key]
        # A user's class takes keys of its own, which may say where a secret is sent.
        for_own_class = is_under(key, own_sections) and isinstance(value, str | list)
        if for_own_class or is_under(key, CODE_KEYS):
            code.append((key, value))
        elif has_expression(value):
            references.append((key, value))
    return [ascii(item).encode() for item in (code, *references)]


def _folders() -> Iterator[Path]:
    """Yield a folder in the user's home, then a temporary one in case the home is read-only."""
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
