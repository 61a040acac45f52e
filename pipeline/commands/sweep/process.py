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
from pipeline.commands.sweep.trainers import is_alive
from pipeline.config.launch import Launch
from pipeline.errors import RunError
from pipeline.system import processes
from pipeline.system.machine import CORES_VARIABLE, JOBS_VARIABLE
from pipeline.system.messages import on_console
from pipeline.system.processes import Child, ChildDiedError
from pipeline.system.signals import STOP_SIGNALS

_STOPPED = 128 + signal.SIGTERM


@contextlib.contextmanager
def trainer_process(sweep: Sweep, prefix: str) -> Iterator[Callable[[Launch], float]]:
    """Gives a function from a launch to its `objective`. `prefix` begins each printed line."""
    if not processes.can_start_children():
        _take_share(sweep)
        yield _train
        return
    child = Child("Its process", functools.partial(_JobProcess, sweep, prefix))
    with contextlib.closing(child), sweep.trainers.including(child.process_id):
        try:
            child.receive()
            yield functools.partial(child.call, "train")
        except ChildDiedError as death:
            if death.exit_code in (_STOPPED, -signal.SIGTERM):
                raise JobStopped from None
            raise


class JobStopped(BaseException):
    """A signal stopped a job, whose run can be resumed. No `except Exception` may swallow this."""


class _JobProcess:
    def __init__(self, sweep: Sweep, prefix: str) -> None:
        _take_share(sweep)
        sys.stdout = _Prefixed(sys.stdout, prefix)
        sys.stderr = _Prefixed(sys.stderr, prefix)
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
        self._stream = stream
        self._prefix = prefix
        self._pending = ""

    def write(self, text: str) -> int:
        *lines, self._pending = (self._pending + text).split("\n")
        self._stream.write("".join(f"{self._prefix}{line}\n" for line in lines))
        self._stream.flush()
        return len(text)

    def isatty(self) -> bool:
        return False

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def objective(summary: dict[str, Any]) -> float:
    """Returns a run's last `evaluator.metric`, or with no evaluator its training return."""
    if "final_metric" in summary:
        key = "final_metric"
    elif "train_return" in summary:
        key = "train_return"
    else:
        key = "final_return"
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
    """Keeps a joblib worker alive through Ctrl-C, until its trainer has saved."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)


@functools.cache
def end_with(sweep_process: int) -> None:
    """Ends this process when the sweep's ends. A launcher's would outlive a killed sweep."""

    def watch() -> None:
        with contextlib.suppress(psutil.Error):
            sweep = psutil.Process(sweep_process)
            while is_alive(sweep):
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
