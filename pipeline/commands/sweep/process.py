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
from pipeline.system.machine import CORES_VARIABLE, JOBS_VARIABLE
from pipeline.system.messages import on_console
from pipeline.system.processes import Child, ChildDiedError
from pipeline.system.signals import STOP_SIGNALS

_STOPPED = 128 + signal.SIGTERM
_SAVE_SECONDS = 600


@contextlib.contextmanager
def trainer_process(sweep: Sweep, prefix: str) -> Iterator[Callable[[Launch], float]]:
    """Gives a function from a launch to its `objective`. `prefix` begins each printed line."""
    if not processes.can_start_children():
        _take_share(sweep)
        yield _train
        return
    child = Child("Its process", functools.partial(_JobProcess, sweep, prefix))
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
    def __init__(self, sweep: Sweep, prefix: str) -> None:
        _take_share(sweep)
        sys.stdout, sys.stderr = _Prefixed(sys.stdout, prefix), _Prefixed(sys.stderr, prefix)
        for number in STOP_SIGNALS:  # until training takes them
            signal.signal(number, signal.default_int_handler)

    def train(self, launch: Launch) -> float:
        try:
            return _train(launch)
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


def objective(summary: dict[str, Any]) -> float:
    """The last `evaluator.metric`, or with no evaluator the training return."""
    key = next(key for key in ("final_metric", "train_return", "final_return") if key in summary)
    if summary[key] is None:
        raise RunError(f"The run has no {key}: its last evaluation failed, or no episode ended.")
    return summary[key]


def _train(launch: Launch) -> float:
    with on_console():
        return objective(api.run(launch, show=print))


def _take_share(sweep: Sweep) -> None:
    if sweep.cores_per_job is not None:
        os.environ[CORES_VARIABLE] = str(sweep.cores_per_job)
        os.environ[JOBS_VARIABLE] = str(sweep.jobs_at_once)


@functools.cache
def leave_stopping_to(sweep_process: int) -> None:
    """For joblib's workers, which would die of Ctrl-C before a save, and outlive a killed sweep."""

    def end_with_the_sweep() -> None:
        with contextlib.suppress(psutil.Error):
            sweep = psutil.Process(sweep_process)
            while _is_alive(sweep):
                time.sleep(0.5)
        os._exit(1)

    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    threading.Thread(target=end_with_the_sweep, daemon=True).start()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
