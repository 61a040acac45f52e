"""`metrics.jsonl`: one object for each row of metrics."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.system.files import writing

METRICS_FILE = "metrics.jsonl"
COUNTER_PREFIX = "env/"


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


class JsonlWriter:
    """Every run has this one. The other writers, and resuming, rely on its rows."""

    def __init__(self, run_dir: Path, keep_rows: int) -> None:
        """Rows past `keep_rows` came after the checkpoint, and the run will write them again."""
        self._path, self.rows, size = run_dir / METRICS_FILE, 0, 0
        with writing(self._path):
            self._file = self._path.open("a+b")
            self._file.seek(0)
            while self.rows < keep_rows and (line := self._file.readline()).endswith(b"\n"):
                self.rows, size = self.rows + 1, size + len(line)
            self._file.truncate(size)
            self._file.seek(size)

    def write(self, row: Mapping[str, float]) -> None:
        with writing(self._path):
            self._file.write(json.dumps(row).encode() + b"\n")
            self._file.flush()
        self.rows += 1

    def sync(self) -> None:
        """Put the rows on disk before a checkpoint counts on them."""
        with writing(self._path):
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a failed write has been reported already
            self._file.close()
