"""One env worker: the part that runs in the child, and the parent's handle on it."""

import functools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.envs.managers.group import EnvGroup, probe, result_dtype
from pipeline.envs.managers.manager import Roster
from pipeline.envs.source import EnvSource
from pipeline.errors import EnvCrashError
from pipeline.spaces.layout import Layout
from pipeline.system.processes import Child, ChildDiedError
from pipeline.system.shared_array import SharedArray

START_SECONDS = 60  # for a new interpreter's imports, which say nothing about the env
STARTING = -1


class _Server:
    def __init__(self, source: EnvSource, roster: Roster, cursor: SharedArray) -> None:
        self._source, self._roster, self._cursor = source, roster, cursor.map()

    def probe(self) -> Layout:
        self._cursor[0] = 0
        return probe(self._source, self._roster)

    def build(self, layout: Layout, shared: tuple[SharedArray, ...], rows: slice) -> None:
        self._group = EnvGroup(self._source, layout, self._roster, self._cursor)
        self._shared = [array.map()[rows] for array in shared]
        self._results = np.zeros(len(self._roster.indices), result_dtype(layout))

    def run_shared(self) -> None:
        self._group.run(*self._shared)

    def run_piped(self, commands: np.ndarray) -> bytes:
        self._group.run(commands, self._results)
        return self._results.tobytes()

    def close(self) -> None:
        if hasattr(self, "_group"):
            self._group.close()


class Worker:
    """A process for the envs in `rows`. Every way in which it fails becomes an `EnvCrashError`."""

    def __init__(
        self,
        source: EnvSource,
        roster: Roster,
        rows: slice,
        timeout_seconds: float,
        shared: tuple[SharedArray, ...] = (),
    ) -> None:
        self.rows, self._timeout = rows, timeout_seconds
        self._roster = replace(roster, indices=roster.indices[rows])
        cursor = SharedArray.create(np.dtype(np.int64), 1, in_memory=False)
        try:
            self._cursor = cursor.map()
            self._cursor[0] = STARTING
            self.child = Child(
                "An env worker",
                functools.partial(_Server, source, self._roster, cursor),
                [array.descriptor for array in (cursor, *shared)],
            )
        finally:
            cursor.close()

    def receive(self, doing: str) -> Any:
        """The worker's answer. The time-out starts again each time it moves on to another env."""
        row, since = self._cursor[0], time.monotonic()
        while not self.child.ready(timeout=min(self._timeout / 4, 1)):
            limit = max(self._timeout, START_SECONDS) if row == STARTING else self._timeout
            if self._cursor[0] != row:
                row, since = self._cursor[0], time.monotonic()
            elif time.monotonic() - since > limit:
                raise EnvCrashError(
                    f"{self._culprit()} hung in {doing}: no answer within {limit:g} s "
                    "(env_manager.timeout_seconds)."
                )
        try:
            return self.child.receive()
        except ChildDiedError as death:
            raise EnvCrashError(
                f"{self._culprit()} was in {doing} when its worker {death.cause}."
            ) from None

    def _culprit(self) -> str:
        return self._roster.name(max(0, int(self._cursor[0])))
