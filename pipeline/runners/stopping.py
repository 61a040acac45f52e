"""Every reason for which a run ends, and how the ranks agree on it."""

import contextlib
import enum
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import torch

from pipeline.config.schema import CoreConfig
from pipeline.errors import Interrupted
from pipeline.runners.progress import Progress
from pipeline.system.messages import output_closed
from pipeline.system.process_group import ProcessGroup
from pipeline.system.signals import signals_to_take

_CLOSED_PIPE = 13  # SIGPIPE, which Windows lacks


class Ending(enum.Enum):
    FINISHED = enum.auto()  # with a last evaluation and a summary
    INTERRUPTED = enum.auto()  # saved, to be resumed


class Stopping:
    """A request takes effect between updates, where the whole state can be saved."""

    def __init__(self, config: CoreConfig, group: ProcessGroup) -> None:
        self._config = config
        self._group = group
        self._requested = False
        self._error: BaseException | None = None
        self._signal = 0

    def reason(self, progress: Progress, solved: bool) -> str | None:
        """The summary's `stop_reason`, or None while the run has more to do."""
        if solved:
            return "stop_value"
        if progress.env_steps >= self._config.max_env_step:
            return "max_env_step"
        limit = self._config.max_wall_seconds
        is_timekeeper = self._group.rank == 0  # each rank has a clock of its own
        if limit is not None and is_timekeeper and progress.wall_seconds >= limit:
            return "max_wall_seconds"
        return "callback" if self._requested else None

    def request(self) -> None:
        self._requested = True

    def fail(self, error: BaseException) -> None:
        """Keep a callback's or a logger's error, for `raise_error` once the run is saved."""
        self._error = self._error or error

    def agree(self, reason: str | None) -> Ending | None:
        """Combine the ranks' reasons to stop. Every rank gets the same answer."""
        if output_closed.is_set() and not self._signal:
            self._signal = _CLOSED_PIPE
        votes = torch.tensor([self._error is not None, reason is not None, self._signal])
        failed, finished, signalled = self._group.sum(votes).tolist()
        if signalled and not self._signal:
            self._signal = signal.SIGTERM
        if finished and not failed:
            return Ending.FINISHED
        return Ending.INTERRUPTED if failed or signalled else None

    def raise_error(self) -> None:
        if self._error is not None:
            raise self._error

    def raise_signal(self) -> None:
        if self._signal:
            raise Interrupted(self._signal)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Take Ctrl-C, and the other signals that would kill us, as requests to stop."""
        if threading.current_thread() is not threading.main_thread():  # signals cannot reach us
            yield
            return
        before = {number: signal.signal(number, self._on_signal) for number in signals_to_take()}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self._signal:
            self._signal = number
            with contextlib.suppress(OSError):  # logging is not safe inside a handler
                os.write(2, b"\nStopping after this update. Ctrl-C again stops without saving.\n")
        elif number == signal.SIGINT:  # schedulers repeat theirs, and must not cut the save short
            raise KeyboardInterrupt
