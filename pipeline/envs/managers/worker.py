"""One env worker: the part that runs in the child, and the parent's handle on it."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.envs.calls.log import Call
from pipeline.envs.findings import EnvFacts, Findings
from pipeline.envs.managers.group import CallAnswer, EnvGroup, result_dtype
from pipeline.envs.managers.manager import EnvIds
from pipeline.envs.managers.probe import probe
from pipeline.envs.source import EnvSource
from pipeline.errors import EnvCrashError
from pipeline.spaces.layout import Layout
from pipeline.system.machine import available_cores
from pipeline.system.processes import Child, ChildDiedError, Spin
from pipeline.system.shared_array import SharedArray

START_SECONDS = 60  # for a new interpreter's imports, which are not the env's fault
STARTING = -1  # the cursor of a worker that has reached no env yet
_SPIN_SECONDS = 0.002
_BRIEF_SPIN_SECONDS = 0.0001


class _WorkerProcess:
    def __init__(self, source: EnvSource, ids: EnvIds, cursor: SharedArray) -> None:
        self._source = source
        self._ids = ids
        self._cursor = cursor.map()

    def probe(self) -> Findings:
        self._cursor[0] = 0
        return probe(self._source, self._ids, self._show_progress)

    def build(
        self, layout: Layout, facts: EnvFacts, shared: tuple[SharedArray, ...], rows: slice
    ) -> None:
        self._group = EnvGroup(self._source, layout, facts, self._ids, self._cursor)
        self._shared = [array.map()[rows] for array in shared]
        self._results = np.zeros(len(self._ids.indices), result_dtype(layout, facts, self._source))

    def run_shared(self) -> None:
        self._group.run(*self._shared)

    def run_piped(self, commands: np.ndarray) -> bytes:
        self._group.run(commands, self._results)
        return self._results.tobytes()

    def call(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        return self._group.call(name, args, seed)

    def repeat(self, call: Call) -> None:
        self._group.repeat(call)

    def _show_progress(self) -> None:
        """Move the cursor, so that each trial step has the whole time-out.

        A cursor below `STARTING` stands for the first env.
        """
        self._cursor[0] = min(self._cursor[0], STARTING) - 1

    def close(self) -> None:
        if hasattr(self, "_group"):
            self._group.close()


class Worker:
    """A process for the envs in `rows`. Every way in which it fails becomes an `EnvCrashError`."""

    def __init__(
        self,
        source: EnvSource,
        ids: EnvIds,
        rows: slice,
        timeout_seconds: float,
        shared: tuple[SharedArray, ...] = (),
        workers: int = 1,  # that share the cores
    ) -> None:
        self.rows = rows
        self._timeout = timeout_seconds
        self._ids = replace(ids, indices=ids.indices[rows])
        cores = available_cores()
        cursor = SharedArray.create(np.dtype(np.int64), 1, in_memory=False)
        try:
            self._cursor = cursor.map()
            self._cursor[0] = STARTING
            self.child = Child(
                "An env worker",
                functools.partial(_WorkerProcess, source, self._ids, cursor),
                [array.descriptor for array in (cursor, *shared)],
                threads=max(1, cores // workers),
                spin=_spin(cores, workers),
            )
        finally:
            cursor.close()

    def receive(self, doing: str) -> Any:
        """The worker's answer. The time-out starts again each time it moves on to another env."""
        row = self._cursor[0]
        waited = 0.0
        pause = min(self._timeout / 4, 1)
        while not self.child.ready(timeout=pause):
            limit = max(self._timeout, START_SECONDS) if row == STARTING else self._timeout
            waited += pause  # not by the clock, which runs on while the job is suspended
            if self._cursor[0] != row:
                row = self._cursor[0]
                waited = 0.0
            elif waited > limit:
                raise EnvCrashError(
                    f"{self._env_at_work()} hung in {doing}: no answer within {limit:g} s "
                    "(env_manager.timeout_seconds)."
                )
        try:
            return self.child.receive()
        except ChildDiedError as death:
            raise EnvCrashError(
                f"{self._env_at_work()} was in {doing} when its worker {death.cause}."
            ) from None

    def call(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        self.child.send("call", name, args, seed)
        return self.receive(name)

    def repeat(self, call: Call) -> None:
        self.child.send("repeat", call.for_rows(self.rows))
        self.receive(call.name)

    def _env_at_work(self) -> str:
        return self._ids.name(max(0, int(self._cursor[0])))


def _spin(cores: int, workers: int) -> Spin:
    """Poll only on a core that no worker needs.

    To the scheduler, a process that polls is at work. It would leave a polling trainer a core of
    its own, and two workers to take turns on another.
    """
    if cores == 1 or cores < workers:
        return Spin()
    if cores == workers:
        return Spin(parent_seconds=_BRIEF_SPIN_SECONDS, child_seconds=_SPIN_SECONDS)
    return Spin(parent_seconds=_SPIN_SECONDS, child_seconds=_SPIN_SECONDS)
