"""`trackers.json` of format 1, which held only the id of the run in each tracker."""

from collections.abc import Callable


def upgrade_trackers(
    contents: dict[str, object], key: str, end_of_metrics: Callable[[], dict[str, object]]
) -> dict[str, object]:
    """Give the tracker `key` its state. Format 1 sent each row at once, so it has them all."""
    if key not in contents or f"{key}_state" in contents:
        return contents
    return contents | {f"{key}_state": {"sent": end_of_metrics()}}
