"""Ctrl-C and SIGTERM as a request to stop at the next point where the whole state can be saved."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

_GRACE_SECONDS = 5  # a scheduler and torchrun may each send SIGTERM for the same stop


class StopRequest:
    def __init__(self) -> None:
        self.signal_number, self._asked = 0, 0.0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # signals cannot reach us
            yield
            return
        before = {n: signal.signal(n, self._handle) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self.signal_number:
            self.signal_number, self._asked = number, time.monotonic()
            with contextlib.suppress(OSError):  # print is not safe inside a handler
                os.write(2, b"\nStopping after this update. Ctrl-C again stops without saving.\n")
        elif number == signal.SIGINT or time.monotonic() - self._asked > _GRACE_SECONDS:
            raise KeyboardInterrupt
