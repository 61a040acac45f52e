"""What a tracker is, and `trackers.json`, which ties a run folder to its run in each tracker."""

import hashlib
import importlib.util
import json
import threading
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from pipeline.artifacts.writers.jsonl import read_metrics
from pipeline.artifacts.writers.writer import RunInfo
from pipeline.errors import ConfigError, missing_extra
from pipeline.migrations.trackers import upgrade_trackers
from pipeline.system.files import write_atomically
from pipeline.system.validation import from_plain

TRACKERS_FILE = "trackers.json"
PROJECT = "paceline"

Row = dict[str, float]

_FILE_LOCK = threading.Lock()  # each tracker has a thread


@dataclass(frozen=True)
class Position:
    """A place in `metrics.jsonl`, with a digest of the rows before it."""

    rows: int = 0
    env_step: float = 0
    digest: str = ""

    def after(self, row: Row) -> "Position":
        repeatable = {key: value for key, value in row.items() if key != "wall_seconds"}
        text = self.digest + json.dumps(repeatable)
        digest = hashlib.sha256(text.encode()).hexdigest()
        return Position(self.rows + 1, max(self.env_step, row["env_step"]), digest)


@dataclass
class Link:
    """One tracker's part of `trackers.json`."""

    id: str | None = None
    sent: Position = Position()
    store: str | None = None  # the path of a store on this machine
    names: dict[str, str] = field(default_factory=dict)  # the tracker's own, for each metric


class LostRunError(Exception):
    """The tracker has no run of the link's id, or no longer."""


class Tracker(Protocol):
    """Only `prepare` is called by the trainer's thread. The others may block or raise."""

    key: str  # in `loggers=` and `trackers.json`
    title: str
    variables: MappingProxyType[str, str]  # defaults for the client's environment variables
    batch_rows: int
    patience_seconds: float  # how long the end of a run may wait for it

    def prepare(self, run: RunInfo, link: Link) -> None: ...

    def create(self) -> str:
        """The id of a new run."""

    def open(self, run_id: str) -> None:
        """Mark that run as under way, and give it the config."""

    def send(self, rows: Sequence[Row]) -> None: ...

    def finish(self, completed: bool) -> None: ...


def require_client(name: str) -> None:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:  # a folder of logs by that name is no package
        raise missing_extra(f"loggers=[{name}]", name)


def read_link(run_dir: Path, key: str) -> Link:
    """A link that is missing or damaged is empty, and the tracker gets the whole run anew."""
    contents = upgrade_trackers(_read(run_dir), key, lambda: asdict(_end_of_metrics(run_dir)))
    state = contents.get(f"{key}_state")
    if not isinstance(state, dict):
        return Link()
    try:
        return from_plain(Link, state | {"id": contents.get(key)})
    except ConfigError:
        return Link()


def write_link(run_dir: Path, key: str, link: Link) -> None:
    state = asdict(link)
    del state["id"]
    with _FILE_LOCK:
        contents = _read(run_dir) | {key: link.id, f"{key}_state": state}
        write_atomically(run_dir / TRACKERS_FILE, json.dumps(contents, indent=2).encode())


def _end_of_metrics(run_dir: Path) -> Position:
    position = Position()
    for row in read_metrics(run_dir):
        position = position.after(row)
    return position


def _read(run_dir: Path) -> dict[str, object]:
    try:
        return dict(json.loads((run_dir / TRACKERS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
