"""`metrics.jsonl`: one object for each row of metrics."""

import contextlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.system.files import writing
from pipeline.system.messages import logger

METRICS_FILE = "metrics.jsonl"
COUNTER_PREFIX = "env/"
_RECENT_EPISODES = 100


def read_metrics(run_dir: Path) -> Iterator[dict[str, Any]]:
    """The rows so far. A line that was cut short or damaged is left out."""
    return (row for row, _ in rows_from(run_dir, 0))


def rows_from(run_dir: Path, offset: int) -> Generator[tuple[dict[str, float], int], None, None]:
    """The rows after `offset` bytes, each with the offset of its end."""
    path = run_dir / METRICS_FILE
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(offset)
        for line in file:
            offset += len(line)
            with contextlib.suppress(ValueError, RecursionError):
                if _is_row(row := json.loads(line)):
                    yield {key: value for key, value in row.items() if is_number(value)}, offset


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_row(row: Any) -> bool:
    return isinstance(row, dict) and all(
        is_number(row.get(k)) for k in ("env_step", "wall_seconds")
    )


def recent_train_return(run_dir: Path) -> float | None:
    """The mean over the last updates that together ended `_RECENT_EPISODES` episodes."""
    total = 0.0
    episodes = 0.0
    for row in reversed([row for row in read_metrics(run_dir) if "train_return" in row]):
        if episodes < _RECENT_EPISODES and (count := row.get("train_episodes")):
            total += count * row["train_return"]
            episodes += count
    return total / episodes if episodes else None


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
        self._path = run_dir / METRICS_FILE
        self.rows = 0
        size = 0
        with writing(self._path):
            self._file = self._path.open("a+b")
            self._file.seek(0)
            while self.rows < keep_rows and (line := self._file.readline()).endswith(b"\n"):
                self.rows += 1
                size += len(line)
            self._file.truncate(size)
            self._file.seek(size)
        if self.rows < keep_rows:
            logger.warning(f"{self._path} has lost {keep_rows - self.rows:,} of its rows.")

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
