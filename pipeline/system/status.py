"""Saying what the run is doing while it makes no visible progress."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator

from pipeline.system.messages import Bar, console_shows_progress, logger

REDRAW_SECONDS = 0.25  # a shorter activity never shows
FIRST_LOG_LINE_SECONDS = 10
LATER_LOG_LINE_SECONDS = 60


@contextlib.contextmanager
def status(activity: str) -> Iterator[None]:
    """Show an activity, such as "evaluating", and its seconds so far until the block ends.

    A terminal gets a line that vanishes afterwards, and a log gets lines only for a long wait.
    A program with its own logging gets nothing.
    """
    if not (console_shows_progress() and is_first_rank()):
        yield
        return
    finished = threading.Event()
    show = _draw_until if sys.stderr.isatty() else _log_until
    thread = threading.Thread(target=show, args=(finished, activity), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def is_first_rank() -> bool:
    """Whether this process speaks for the run. Under torchrun, the ranks share one console."""
    return os.environ.get("RANK", "0") == "0"


def _draw_until(finished: threading.Event, activity: str) -> None:
    started = time.monotonic()

    def text() -> str:
        return f"{activity[0].upper()}{activity[1:]}, {time.monotonic() - started:.0f} s"

    if finished.wait(REDRAW_SECONDS):
        return
    with Bar(desc=text(), bar_format="{desc}", leave=False) as line:
        while not finished.wait(REDRAW_SECONDS):
            line.set_description_str(text())


def _log_until(finished: threading.Event, activity: str) -> None:
    started = time.monotonic()
    pause = FIRST_LOG_LINE_SECONDS
    while not finished.wait(pause):
        logger.info(f"Still {activity}, after {time.monotonic() - started:.0f} s.")
        pause = LATER_LOG_LINE_SECONDS
