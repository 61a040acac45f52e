"""Compiling C++ into shared libraries, which are cached for each user, and loading them."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import torch

from pipeline.compiler.program import CannotCompileError
from pipeline.system.status import status
from pipeline.system.user_folders import cache_folder

_ASSETS = Path(__file__).parent / "assets"
_FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fopenmp-simd"),
    # These let loops vectorise. Unlike -ffast-math, they keep NaN, infinity and the order of sums.
    *("-fno-math-errno", "-fno-trapping-math"),
]
_TIMEOUT_SECONDS = 600
_MOST_CACHED_FILES = 1000  # of some 30 kB each

_loops: dict[str, int] = {}  # the address of each body that this process has loaded


def loop_addresses(bodies: Collection[str]) -> dict[str, int]:
    """Return the address of a function with each of these bodies."""
    missing = sorted(body for body in bodies if body not in _loops)
    if missing:
        functions = [f"KERNEL(loop{index}) {{\n{body}\n}}" for index, body in enumerate(missing)]
        loaded = _load("\n".join(functions), "-ffp-contract=off")
        for index, body in enumerate(missing):
            _loops[body] = _address(loaded, f"loop{index}")
    return _loops


def kernel_address(name: str) -> int:
    return _address(_kernels(), name)


def runner() -> Callable[[ctypes.c_void_p], object]:
    """Return the function that runs a table of steps. It releases the GIL."""
    return _kernels().run


def pointer_to(array: np.ndarray) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)


@functools.cache
def _kernels() -> ctypes.CDLL:
    # On Linux, this is the OpenMP that torch has loaded, so the two share their threads.
    threading = ["-fopenmp"] if sys.platform == "linux" else []
    code = (_ASSETS / "kernels.cpp").read_text(encoding="utf-8")
    return _load(code, "-ffp-contract=fast", *threading)


def _address(loaded: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(loaded[name], ctypes.c_void_p).value or 0


def _load(code: str, *more_flags: str) -> ctypes.CDLL:
    """Jobs that compile the same code at once each rename a whole file into place."""
    source = (_ASSETS / "maths.h").read_text(encoding="utf-8") + code
    command = [*_compiler(), *_FLAGS, *_processor_flags(), *more_flags]
    facts = [source, command, _compiler_version(*_compiler()), _processor()]
    name = f"{hashlib.sha256(repr(facts).encode()).hexdigest()}.so"
    cache = cache_folder("compiled")
    if cache is not None:
        with contextlib.suppress(OSError):
            loaded = _open_if_whole(cache / name)
            os.utime(cache / name)
            return loaded
        _drop_least_used(cache)
    try:
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            built = Path(folder, name)
            with status("compiling"):
                _run([*command, "-x", "c++", "-", "-o", str(built)], source)
            with built.open("ab") as file:
                file.write(hashlib.sha256(built.read_bytes()).digest())
            return _open_if_whole(built if cache is None else built.replace(cache / name))
    except OSError as error:
        raise CannotCompileError(f"its library cannot be written or loaded: {error}") from None


def _drop_least_used(cache: Path) -> None:
    with contextlib.suppress(OSError):  # another job is doing the same
        files = sorted(cache.glob("*.so"), key=os.path.getmtime, reverse=True)
        for path in files[_MOST_CACHED_FILES - 1 :]:
            path.unlink()


def _open_if_whole(path: Path) -> ctypes.CDLL:
    """Loading a file that a power cut has damaged could crash us, so each ends in its checksum."""
    data = path.read_bytes()
    if hashlib.sha256(data[:-32]).digest() != data[-32:]:
        raise OSError(f"{path} is damaged.")
    return ctypes.CDLL(str(path))


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


@functools.cache
def _compiler_version(*compiler: str) -> str:
    return _run([*compiler, "--version"], "")


def _processor_flags() -> list[str]:
    if platform.machine() == "x86_64":
        return ["-march=native", "-mprefer-vector-width=512"]
    return []  # the vectors of ARM need no asking


@functools.cache
def _processor() -> str:
    """Machines of a cluster may share one home, and not their instructions."""
    return repr(
        [platform.machine(), platform.libc_ver(), sorted(torch.cpu.get_capabilities().items())]
    )


def _run(command: list[str], source: str) -> str:
    try:
        done = subprocess.run(
            command,
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # a Ctrl-C is for the trainer, which stops between updates
        )
    except OSError:
        raise CannotCompileError(
            f"there is no C++ compiler '{command[0]}'. Install g++ or clang++, or name one in CXX"
        ) from None
    except subprocess.TimeoutExpired:
        raise CannotCompileError(f"{command[0]} did not finish") from None
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise CannotCompileError(f"{command[0]} failed: {' '.join(errors[:1]):.200}")
    return done.stdout
