"""What this process may use of the machine."""

import math
import os
from pathlib import Path

import psutil

from pipeline.errors import ConfigError

CORES_VARIABLE = "PACELINE_CORES"


def available_cores() -> int:
    """Cores for this run, within its affinity, its container's quota and its share of a launch."""
    if given := os.environ.get(CORES_VARIABLE):
        if not given.isdecimal() or int(given) < 1:
            raise ConfigError(f"{CORES_VARIABLE} must be a positive whole number, not '{given}'.")
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if len(quota := _container_limit("cpu.max")) == 2:
        cores = min(cores, math.ceil(quota[0] / quota[1]))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


def require_memory(needed_bytes: int, what: str, remedy: str) -> None:
    """Refuse now what would otherwise end in swapping or the kernel's out-of-memory kill."""
    if needed_bytes > (available := available_memory()):
        raise ConfigError(
            f"{what} needs at least {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )


def _container_limit(name: str) -> list[int]:
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # no cgroup, or "max"
        return []
