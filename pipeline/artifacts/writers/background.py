"""A tracker as a writer. A thread of its own feeds it, so training never waits for a server."""

import os
import threading
import time
from collections.abc import Callable

from pipeline.artifacts.writers.feed import Feed
from pipeline.artifacts.writers.trackers import Row, Tracker
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.messages import logger

_SEND_EVERY_SECONDS = 5
_LAST_TRIES = 4
_LAST_TRY_PAUSE_SECONDS = 0.5
_LONGEST_CAUSE = 300


class TrackerWriter:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._work, name=tracker.key, daemon=True)
        self._has_warned = False
        self._has_finished = False

    def start(self, run: RunInfo) -> None:
        self._dir = run.dir
        self._feed = Feed(self._tracker, run)
        self._variables = self._tracker.variables.keys() - os.environ.keys()
        for name in self._variables:
            os.environ[name] = self._tracker.variables[name]
        self._thread.start()

    def write(self, row: Row) -> None:
        """The thread reads the rows from `metrics.jsonl`, where they wait through an outage."""

    def close(self) -> None:
        if not self._thread.is_alive():  # `start` was not reached
            return
        self._ending.set()
        try:
            self._thread.join(self._tracker.patience_seconds)
        finally:
            unsent = self._feed.abandon()
            for name in self._variables:
                os.environ.pop(name, None)
        if not self._has_finished:
            logger.warning(
                f"{self._tracker.title} did not take the end of the run, and lacks {unsent:,} of "
                f"its rows. They are in {self._dir}: resume that run, even if it has finished, "
                "to send them."
            )

    def _work(self) -> None:
        self._attempt(self._feed.send)
        while not self._ending.wait(_SEND_EVERY_SECONDS):
            self._attempt(self._feed.send)
        for _ in range(_LAST_TRIES):
            if self._feed.is_abandoned:
                return
            if self._attempt(self._feed.finish):
                self._has_finished = True
                return
            time.sleep(_LAST_TRY_PAUSE_SECONDS)

    def _attempt(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:  # a client passes on those of its database and HTTP libraries
            if not self._has_warned and not self._feed.is_abandoned:
                self._has_warned = True
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                logger.warning(
                    f"{self._tracker.title} is not taking the metrics. Training goes on, and they "
                    f"will be sent when it does. {cause:.{_LONGEST_CAUSE}}"
                )
            return False
        return True
