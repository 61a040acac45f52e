"""What this process may use of the machine."""

import os

import psutil

from pipeline.errors import ConfigError
from pipeline.system import cgroups

CORES_VARIABLE = "PACELINE_CORES"
JOBS_VARIABLE = "_PACELINE_JOBS"  # that a sweep runs at once on this machine


def available_cores() -> int:
    """Cores for this run, within its affinity, its container's quota and its share of a launch."""
    if given := os.environ.get(CORES_VARIABLE):
        if not given.isdecimal() or int(given) < 1:
            raise ConfigError(f"{CORES_VARIABLE} must be a positive whole number, not '{given}'.")
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = min([cores or 1, *cgroups.core_limits()])
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def total_memory() -> int:
    """The most that this process could hold, were nothing else in use."""
    machine = psutil.virtual_memory().total + psutil.swap_memory().total
    return min([machine, *(limit for limit, _ in cgroups.memory_limits())])


def available_memory() -> int:
    """Within its control groups, `ulimit -v` and this job's share of a sweep."""
    machine = psutil.virtual_memory()
    jobs = int(os.environ.get(JOBS_VARIABLE, 1))
    limits = [(machine.total, machine.total - machine.available), *cgroups.memory_limits()]
    free = min(min(limit - used, limit // jobs) for limit, used in limits)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().vms)
    return max(free, 0)


def require_memory(needed_bytes: int, what: str, remedy: str) -> None:
    """Refuse now what would otherwise end in swapping or the kernel's out-of-memory kill."""
    if needed_bytes > (available := available_memory()):
        raise ConfigError(
            f"{what} needs at least {_size(needed_bytes)} of memory, "
            f"and {_size(available)} is free. {remedy}"
        )


def _size(count: int) -> str:
    return f"{count / 1e6:.0f} MB" if count < 10**8 else f"{min(count, 10**30) / 1e9:,.1f} GB"
