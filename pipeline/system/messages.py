"""Showing the `pipeline` logger's messages on standard error, beside a progress bar."""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

logger = logging.getLogger("pipeline")
output_closed = threading.Event()


class Bar(tqdm):
    """Plain tqdm would leave a thread behind, and fix multiprocessing's start method."""

    monitor_interval = 0


Bar.set_lock(threading.RLock())


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "Warning: " if record.levelno == logging.WARNING else ""
        try:
            Bar.write(label + record.getMessage(), file=sys.stderr)
        except OSError:  # a closed pipe or terminal. Later writes must not keep us from saving
            output_closed.set()
            with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), sys.stderr.fileno())


@contextlib.contextmanager
def on_console(unless_configured: bool = False) -> Iterator[None]:
    """With `unless_configured`, a program that has set up logging keeps its own handlers."""
    before = logger.handlers, logger.propagate, logger.level
    if not (unless_configured and logger.hasHandlers()):
        logger.handlers = [_Console()]
        logger.propagate = False
        if not logger.level and logger.getEffectiveLevel() == logging.WARNING:  # nobody chose it
            logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before[:2]
        logger.setLevel(before[2])
        output_closed.clear()


def console_shows_progress() -> bool:
    """Whether messages go to our own console, and nobody has turned them down to warnings."""
    is_ours = any(isinstance(handler, _Console) for handler in logger.handlers)
    return is_ours and logger.isEnabledFor(logging.INFO)


def format_return(value: float) -> str:
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3g}"
