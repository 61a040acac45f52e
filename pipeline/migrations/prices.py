"""Price files that a run's own release read otherwise, so that its checksums prove no change."""

from collections.abc import Mapping
from typing import Any


def trained_without_repairs(checkpoint: Mapping[str, Any]) -> bool:
    """Say whether the run is from before jumps, splits and dividends were repaired."""
    return checkpoint["config"]["env"]["kwargs"].get("jumps", "unchecked") == "unchecked"


def may_have_misread_columns(checkpoint: Mapping[str, Any]) -> bool:
    """Say whether the run is from before the layout of a price file was checked."""
    return "layout_checked" not in checkpoint["provenance"]
