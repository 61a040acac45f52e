"""The process in which a job trains.

Without one of its own, a segfault or an out-of-memory kill would end the whole sweep, and under
joblib every job that was running.
"""

import contextlib
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import psutil

from pipeline import api
from pipeline.commands.sweep.plan import Sweep
from pipeline.config.launch import Launch
from pipeline.errors import RunError
from pipeline.system import processes
from pipeline.system.machine import CORES_VARIABLE
from pipeline.system.messages import on_console
from pipeline.system.processes import Child, ChildDiedError

_STOPPED = 128 + signal.SIGTERM
_SAVE_SECONDS = 600


@contextlib.contextmanager
def trainer_process(sweep: Sweep, prefix: str) -> Iterator[Callable[[Launch], float]]:
    """Gives a function from a launch to its final return. `prefix` begins each printed line."""
    if sys.platform == "win32":  # it has no `Child`
        _take_cores(sweep.cores_per_job)
        yield _final_return
        return
    child = Child("Its process", functools.partial(_JobProcess, sweep.cores_per_job, prefix))
    with contextlib.closing(child):
        try:
            child.receive()
            yield functools.partial(child.call, "train")
        except ChildDiedError as death:
            if death.cause == f"exited with code {_STOPPED}":
                raise StoppedError from None
            raise
        except SystemExit:  # submitit's way to give up a job that it has requeued
            stop_trainers()
            raise


class StoppedError(RunError):
    """A signal stopped a job, whose run can be resumed."""


def stop_trainers() -> None:
    """Have every run below this process save itself, and wait until it has."""
    trainers = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if processes.__name__ in " ".join(process.cmdline()):
                process.terminate()  # env workers ignore it, and end with their trainer
                trainers.append(process)
    deadline = time.monotonic() + _SAVE_SECONDS
    while any(map(_is_alive, trainers)) and time.monotonic() < deadline:
        time.sleep(0.05)


class _JobProcess:
    def __init__(self, cores: int | None, prefix: str) -> None:
        _take_cores(cores)
        sys.stdout, sys.stderr = _Prefixed(sys.stdout, prefix), _Prefixed(sys.stderr, prefix)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(_STOPPED))  # until training takes it

    def train(self, launch: Launch) -> float:
        try:
            return _final_return(launch)
        except KeyboardInterrupt:
            sys.exit(_STOPPED)


class _Prefixed:
    """Writes whole lines, and is no terminal: several jobs' bars would overwrite each other."""

    def __init__(self, stream: TextIO, prefix: str) -> None:
        self._stream, self._prefix, self._pending = stream, prefix, ""

    def write(self, text: str) -> int:
        *lines, self._pending = (self._pending + text).split("\n")
        self._stream.write("".join(f"{self._prefix}{line}\n" for line in lines))
        self._stream.flush()
        return len(text)

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _final_return(launch: Launch) -> float:
    with on_console():
        return api.run(launch, show=print)["final_return"]


def _take_cores(cores: int | None) -> None:
    if cores is not None:
        os.environ[CORES_VARIABLE] = str(cores)


@functools.cache
def leave_stopping_to(sweep_process: int) -> None:
    """For joblib's workers, which would die of Ctrl-C before a save, and outlive a killed sweep."""

    def end_with_the_sweep() -> None:
        with contextlib.suppress(psutil.Error):
            sweep = psutil.Process(sweep_process)
            while _is_alive(sweep):
                time.sleep(0.5)
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=end_with_the_sweep, daemon=True).start()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
