"""Keeping a tracker's copy of a run equal to `metrics.jsonl`, across failures and resumes."""

import contextlib
from itertools import islice

from pipeline.artifacts.writers.jsonl import read_metrics, rows_from
from pipeline.artifacts.writers.trackers import (
    LostRunError,
    Position,
    Tracker,
    read_link,
    write_link,
)
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.system.messages import logger


class Feed:
    """After any exception, `send` can be called again, and goes on where it stopped.

    After a kill, a tracker has rows from past the checkpoint, and cannot delete them. A resumed
    run that writes the same rows again does not send them. One that writes others becomes a new
    run in the tracker, with all its rows.
    """

    def __init__(self, tracker: Tracker, run: RunInfo) -> None:
        self._tracker = tracker
        self._dir = run.dir
        self._link = read_link(run.dir, tracker.key)
        self._here = Position()
        self._offset = 0  # of `_here`, in bytes
        self._is_open = False
        self.is_abandoned = False
        sent = self._link.sent
        if self._link.id is not None and sent.env_step <= run.env_steps:
            # No training will be repeated, so whatever the run writes from now on is new.
            self._pass(sent.rows)
            self._link.sent = self._here
        tracker.prepare(run, self._link)

    def send(self, completed: bool = False) -> None:
        """Send the rows that the tracker lacks. With `completed`, no more will come."""
        try:
            self._open()
            self._pass(self._link.sent.rows - self._here.rows)
            if self._here.rows < self._link.sent.rows and not completed:
                return
            if self._here != self._link.sent:
                self._tracker.finish(completed=False)
                self._start_over("has rows from before the resume that this run did not repeat")
            self._send_new_rows()
        except LostRunError:
            self._start_over("no longer has this run")
            self._send_new_rows()

    def finish(self) -> None:
        completed = (self._dir / "summary.json").exists()
        self.send(completed)
        self._tracker.finish(completed)

    def abandon(self) -> int:
        """Write no more in the run folder, and return the number of rows that were not sent."""
        self.is_abandoned = True
        rows = sum(1 for _ in read_metrics(self._dir))
        return max(0, rows - self._link.sent.rows)

    def _open(self) -> None:
        if self._link.id is None:
            self._link.id = self._tracker.create()
            self._link.sent = Position()
        if not self._is_open:
            self._save()
            self._tracker.open(self._link.id)
            self._is_open = True

    def _start_over(self, reason: str) -> None:
        logger.info(f"{self._tracker.title} {reason}, so it gets a new run with every row.")
        self._link.id = None
        self._link.sent = Position()
        self._here = Position()
        self._offset = 0
        self._is_open = False
        self._open()

    def _pass(self, count: int) -> None:
        """Move on by that many rows."""
        with contextlib.closing(rows_from(self._dir, self._offset)) as rows:
            for row, end in islice(rows, count):
                self._here = self._here.after(row)
                self._offset = end

    def _send_new_rows(self) -> None:
        before = self._here
        try:
            while not self.is_abandoned and self._send_batch():
                self._link.sent = self._here
        finally:
            if self._here != before:
                self._save()

    def _send_batch(self) -> bool:
        with contextlib.closing(rows_from(self._dir, self._offset)) as rows:
            batch = [row for row, _ in islice(rows, self._tracker.batch_rows)]
        if batch:
            self._tracker.send(batch)
            self._pass(len(batch))
        return bool(batch)

    def _save(self) -> None:
        if not self.is_abandoned:
            write_link(self._dir, self._tracker.key, self._link)
