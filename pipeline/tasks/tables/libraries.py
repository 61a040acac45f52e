"""The optional libraries behind this package. A task checks for them before importing it."""

import importlib.util

from pipeline.errors import missing_extra

_LIBRARIES = ("pandas", "pyarrow", "openpyxl")


def require_libraries(feature: str, extra: str, *more: str) -> None:
    if not all(map(importlib.util.find_spec, _LIBRARIES + more)):
        raise missing_extra(feature, extra)
