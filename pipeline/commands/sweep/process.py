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
_STOPPED_CAUSES = (f"exited with code {_STOPPED}", f"was killed by signal {signal.SIGTERM:d} ")
_SAVE_SECONDS = 600
_REPEAT_SECONDS = 5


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
            if death.cause.startswith(_STOPPED_CAUSES):
                raise JobStopped from None
            raise


class JobStopped(BaseException):
    """A signal stopped a job, whose run can be resumed. No `except Exception` may swallow this."""


def stop_trainers() -> None:
    """Have every run below this process save itself, and wait until it has."""
    trainers = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if processes.__name__ in " ".join(process.cmdline()):
                trainers.append(process)
    started = time.monotonic()
    next_signal = started
    while any(map(_is_alive, trainers)) and time.monotonic() < started + _SAVE_SECONDS:
        if time.monotonic() >= next_signal:  # one that was just starting or ending has missed it
            next_signal += _REPEAT_SECONDS
            for process in trainers:
                with contextlib.suppress(psutil.Error):
                    process.terminate()  # env workers ignore it, and end with their trainer
        time.sleep(0.05)


class _JobProcess:
    def __init__(self, sweep: Sweep, prefix: str) -> None:
        _take_share(sweep)
        sys.stdout, sys.stderr = _Prefixed(sys.stdout, prefix), _Prefixed(sys.stderr, prefix)
        for number in STOP_SIGNALS:  # until training takes them
            signal.signal(number, signal.default_int_handler)
        signal.signal(signal.SIGTERM, _exit_unless_stopping)

    def train(self, launch: Launch) -> float:
        try:
            return _train(launch)
        except (KeyboardInterrupt, SystemExit) as stop:
            if isinstance(stop, SystemExit) and stop.code != _STOPPED:
                raise
            # On a busy machine Python's own exit is so slow that it would be killed, as if it hung.
            os._exit(_STOPPED)


def _exit_unless_stopping(*_: object) -> None:
    if not isinstance(sys.exception(), KeyboardInterrupt | SystemExit):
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
    keys = [key for key in ("final_metric", "train_return") if key in summary]
    key = keys[0] if keys else "final_return"
    if summary.get(key) is None:
        raise RunError(
            f"The run has no {key}: its last evaluation failed, no episode gave the metric, or "
            "none ended."
        )
    return summary[key]


def _train(launch: Launch) -> float:
    with on_console():
        return objective(api.run(launch, show=print))


def _take_share(sweep: Sweep) -> None:
    if sweep.cores_per_job is not None:
        os.environ[CORES_VARIABLE] = str(sweep.cores_per_job)
        os.environ[JOBS_VARIABLE] = str(sweep.jobs_at_once)


def ignore_stop_signals() -> None:
    """For joblib's workers, which would die of Ctrl-C before a save."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


@functools.cache
def end_with(sweep_process: int) -> None:
    """For a launcher's processes on this machine, which would outlive a killed sweep."""

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            sweep = psutil.Process(sweep_process)
            while _is_alive(sweep):
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
