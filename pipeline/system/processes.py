"""An object that lives in a child process.

The child is a fresh interpreter that never imports the user's main script, so scripts need no
`__main__` guard, and notebooks and sweep workers can start children too. Classes that only the
parent knows reach it through cloudpickle.
"""

import contextlib
import logging
import multiprocessing
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cloudpickle

from pipeline.errors import ConfigError, PacelineError, RunError
from pipeline.system.imports import objects_from_main
from pipeline.system.messages import logger
from pipeline.system.signals import STOP_SIGNALS

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from pipeline.system.processes import serve; serve()"
)
_EXIT_SECONDS = 3
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Its input closes when we end, however we end. It then kills the child's whole process group:
# also a child that hangs in C code, and the simulators that an env has started.
_GUARD = ("/bin/sh", "-c", "trap '' HUP INT TERM USR1 USR2 XCPU; read line; kill -s KILL 0")


class ChildDiedError(RunError):
    """A child process ended without answering."""

    def __init__(self, name: str, exit_code: int) -> None:
        """A negative `exit_code` is the number of the signal that killed the process."""
        super().__init__(name, exit_code)
        self.name = name
        self.exit_code = exit_code

    @property
    def cause(self) -> str:
        if self.exit_code < 0:
            number = -self.exit_code
            return f"was killed by signal {number} ({signal.strsignal(number)})"
        return f"exited with code {self.exit_code}"

    def __str__(self) -> str:
        return f"{self.name} {self.cause}."


class Spin(NamedTuple):
    """How long each side polls before it sleeps, as waking a core can outlast a short call."""

    parent_seconds: float = 0.0
    child_seconds: float = 0.0


_NO_SPIN = Spin()


def can_start_children() -> bool:
    return sys.platform != "win32"


class Child:
    """Builds `build()` in a new process. The first `receive` waits for that to finish."""

    def __init__(
        self,
        name: str,
        build: Callable[[], object],
        files: Sequence[int] = (),
        threads: int | None = None,  # for its numerical libraries, unless the user has set a limit
        spin: Spin = _NO_SPIN,
    ) -> None:
        """`files` are descriptors that stay open in the child, under the same numbers."""
        if not can_start_children():
            raise ConfigError(
                f"{name} needs Linux, macOS or WSL. On Windows, use env_manager=base, "
                "runner=serial and evaluator.workers=0."
            )
        try:
            message = cloudpickle.dumps((build, objects_from_main, spin.child_seconds))
        except (pickle.PicklingError, TypeError) as error:
            raise ConfigError(
                f"{name} cannot be sent its env or classes ({error}). Define them in a module."
            ) from None
        self.name = name
        self._spin_seconds = spin.parent_seconds
        limits = {}
        if threads and not any(key in os.environ for key in _THREAD_LIMITS):
            limits = dict.fromkeys(_THREAD_LIMITS, str(threads))
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                env=os.environ | limits,
                pass_fds=[theirs.fileno(), *files],
                process_group=0,  # Ctrl-C is for the trainer, which needs its children to save
            )
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, process_group=self._process.pid
        )
        self._answers = select.poll()  # `Connection.poll` would build a new one for every call
        self._answers.register(self._connection, select.POLLIN)
        self._busy = False
        self._send(message)

    @property
    def process_id(self) -> int:
        return self._process.pid

    def send(self, method: str, *arguments: Any) -> None:
        self._send(pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL))

    def ready(self, timeout: float) -> bool:
        """Whether `receive` would return, or raise, without waiting."""
        if _spin_until_ready(self._answers, self._spin_seconds):
            return True
        return bool(self._answers.poll(timeout * 1000)) or self._process.poll() is not None

    def receive(self) -> Any:
        # A grandchild may keep the pipe open after the child has died, so watch both.
        has_answered = bool(self._answers.poll(0))
        while not has_answered and not self.ready(timeout=1):
            pass
        try:
            if not (has_answered or self._answers.poll(0)):
                raise EOFError
            result, error, messages = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise ChildDiedError(self.name, self._reap()) from None
        self._busy = False
        for level, text in messages:
            logger.log(level, text)
        if error is not None:
            raise error
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def dismiss(self) -> None:
        """Ask the child to end, without waiting. One that is at work would not hear: kill it."""
        self._connection.close()
        if self._busy:
            self._process.kill()

    def close(self) -> None:
        self.dismiss()
        self._reap()
        assert self._guard.stdin is not None
        self._guard.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # someone has suspended it
            self._guard.wait(_EXIT_SECONDS)

    def _send(self, message: bytes) -> None:
        self._busy = True
        with contextlib.suppress(OSError):  # `receive` reports a dead child, with the cause
            self._connection.send_bytes(message)

    def _reap(self) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        return self._process.wait()


class _MessagesForParent(logging.Handler):
    """They go back with the next answer, so that the parent's logging settings apply to them."""

    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.waiting.append((record.levelno, record.getMessage()))


def serve() -> None:
    """The child's main function: build the object, then answer calls until the pipe closes."""
    for number in STOP_SIGNALS:  # schedulers signal every process of a job
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, an env's children don't inherit it
    connection = Connection(int(sys.argv[1]))
    del sys.argv[1:]
    messages = _MessagesForParent()
    logger.handlers = [messages]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    os.set_inheritable(connection.fileno(), False)
    calls = select.poll()
    calls.register(connection, select.POLLIN)
    target: Any = None
    spin_seconds = 0.0
    with contextlib.suppress(EOFError, OSError):
        while True:
            _spin_until_ready(calls, spin_seconds)
            message = connection.recv_bytes()
            result = None
            error = None
            try:
                if target is None:
                    build, objects, spin_seconds = pickle.loads(message)
                    objects_from_main.update(objects)
                    target = build()
                else:
                    method, arguments = pickle.loads(message)
                    result = getattr(target, method)(*arguments)
            except PacelineError as known:
                error = known
            except Exception:
                error = RunError(f"A child process failed:\n{traceback.format_exc()}")
            answer = result, error, messages.waiting
            connection.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
            messages.waiting.clear()
    if hasattr(target, "close"):
        target.close()


def _spin_until_ready(messages: Any, seconds: float) -> bool:
    """Keep the core awake for a moment, but leave it to any process that has work."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        if messages.poll(0):
            return True
        os.sched_yield()
    return False
