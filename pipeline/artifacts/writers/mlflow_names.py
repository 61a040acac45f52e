"""Names that MLflow takes. It treats one as a relative path, of few kinds of character."""

import hashlib
import re
from collections.abc import Collection

_LONGEST_BYTES = 250
_STEM_BYTES = 200


def free_name(key: str, taken: Collection[str]) -> str:
    """`key` itself where MLflow allows it, or else the nearest name that no other key has."""
    cleaned = re.sub(r"[^\w\-. /]", "_", key)
    parts = [part.rstrip(". ") for part in cleaned.split("/")]
    name = re.sub(r"^\.\.", "__", "/".join(part for part in parts if part))
    if not name or name in taken or len(name.encode()) > _LONGEST_BYTES:
        return plainest_name(key)
    return name


def plainest_name(key: str) -> str:
    """A name that any store takes, and that belongs to this key alone."""
    stem = re.sub(r"\W", "_", key, flags=re.ASCII)[:_STEM_BYTES]
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    return f"{stem}_{digest[:8]}"
