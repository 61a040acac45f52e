"""The limits that Linux's control groups put on this process: v1 or v2, nested or at the root."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def core_limits() -> Iterator[int]:
    for folder in _folders("cpu"):
        quota = _numbers(folder, "cpu.max") or _numbers(
            folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if len(quota) == 2 and min(quota) > 0:
            yield math.ceil(quota[0] / quota[1])


def memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, with the bytes in use under it. Cached files do not count: they give way."""
    for folder in _folders("memory"):
        if limit := _numbers(folder, "memory.max") or _numbers(folder, "memory.limit_in_bytes"):
            used = _numbers(folder, "memory.current") or _numbers(folder, "memory.usage_in_bytes")
            words = _words(folder / "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=False))
            names = "inactive_file", "active_file"
            cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names)
            yield limit[0], max(sum(used) - cached, 0)


def _folders(controller: str) -> Iterator[Path]:
    """Our own group and each above it. In a container, the mount may begin below their root."""
    yield _ROOT
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(name.lstrip("/"))
                for mount in {controllers, controller} if controllers else {""}:
                    yield from (_ROOT / mount / level for level in (group, *group.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _numbers(folder: Path, *names: str) -> list[int]:
    try:
        return [int(word) for name in names for word in _words(folder / name)]
    except ValueError:  # "max"
        return []
