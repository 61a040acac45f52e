"""`metrics.jsonl`, and the TensorBoard events that mirror it."""

import contextlib
import io
import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pipeline.system.files import writing

METRICS_FILE = "metrics.jsonl"
COUNTER_PREFIX = "env/"
_EVENTS_PREFIX = "events.out.tfevents."


def read_metrics(run_dir: Path) -> Iterator[dict[str, Any]]:
    """The rows so far. A line that a kill cut short is left out."""
    path = run_dir / METRICS_FILE
    if path.exists():
        with path.open("rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):
                    yield json.loads(line)


def counter_totals(run_dir: Path) -> dict[str, float]:
    """What the env has counted over the whole run."""
    totals = defaultdict[str, float](float)
    for row in read_metrics(run_dir):
        for key, value in row.items():
            if key.startswith(COUNTER_PREFIX):
                totals[key.removeprefix(COUNTER_PREFIX)] += value
    return dict(sorted(totals.items()))


class MetricsLog:
    def __init__(self, run_dir: Path, keep_rows: int) -> None:
        """Rows past `keep_rows` came after the checkpoint, and the run will write them again."""
        self._path, self.rows = run_dir / METRICS_FILE, 0
        with writing(self._path):
            for old in run_dir.glob(f"{_EVENTS_PREFIX}*"):
                old.unlink()
            self._events = (run_dir / f"{_EVENTS_PREFIX}{int(time.time())}.paceline").open("wb")
            self._write_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
            self._file = self._path.open("a+b")
            self._keep(keep_rows)
            kept = list(read_metrics(run_dir))
            # TensorBoard's clock then shows the run's own time, without the pauses.
            self._origin = time.time() - max((row["wall_seconds"] for row in kept), default=0)
            for row in kept:
                self._mirror(row)

    def write(self, row: Mapping[str, float]) -> None:
        row = {key: value for key, value in row.items() if math.isfinite(value)}  # JSON has no NaN
        with writing(self._path):
            self._file.write(json.dumps(row).encode() + b"\n")
            self._file.flush()
            self._mirror(row)
        self.rows += 1

    def sync(self) -> None:
        """Put the rows on disk before a checkpoint counts on them."""
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        for file in (self._file, self._events):
            with contextlib.suppress(OSError):  # a failed write has been reported already
                file.close()

    def _keep(self, rows: int) -> None:
        self._file.seek(0)
        size = 0
        while self.rows < rows and (line := self._file.readline()).endswith(b"\n"):
            self.rows, size = self.rows + 1, size + len(line)
        self._file.truncate(size)
        self._file.seek(0, io.SEEK_END)

    def _mirror(self, row: Mapping[str, Any]) -> None:
        values = [
            Summary.Value(tag=key, simple_value=value)
            for key, value in row.items()
            if key not in ("env_step", "wall_seconds")
        ]
        when = self._origin + row["wall_seconds"]
        self._write_event(
            Event(wall_time=when, step=row["env_step"], summary=Summary(value=values))
        )

    def _write_event(self, event: Any) -> None:
        RecordWriter(self._events).write(event.SerializeToString())
        self._events.flush()
