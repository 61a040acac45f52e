"""`evaluator.workers`: evaluators in other processes."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from pipeline.errors import PacelineError
from pipeline.evaluators.evaluator import Evaluator, Score
from pipeline.evaluators.snapshot import Snapshot
from pipeline.system.processes import Child, ChildDiedError
from pipeline.system.tensors import as_arrays

_NAME = "An evaluator process"


class BackgroundEvaluators:
    """Stands in for an `Evaluator`. Each process scores one snapshot at a time."""

    def __init__(self, build: Callable[[], Evaluator], count: int) -> None:
        self._build = build
        self._count = count
        self._idle = deque(Child(_NAME, build) for _ in range(count))
        self._busy: deque[Child] = deque()  # in the order of their snapshots
        self._finished: deque[Score | PacelineError] = deque()
        try:
            for worker in self._idle:
                worker.receive()
        except BaseException:
            self.close()
            raise

    def begin(self, snapshot: Snapshot) -> None:
        """Hand the snapshot to a process, once one is free."""
        if len(self._busy) == self._count:
            self._finish_oldest()
        if not self._idle:  # one has died
            self._idle.append(Child(_NAME, self._build))
            self._idle[0].receive()
        worker = self._idle.popleft()
        self._busy.append(worker)
        weights = as_arrays(snapshot.weights)
        worker.send("score", replace(snapshot, weights=weights, best=as_arrays(snapshot.best)))

    def score(self, snapshot: Snapshot) -> Score:
        """Wait for the score. Ask for snapshots in the order in which they were begun."""
        if not self._finished:
            self._finish_oldest()
        outcome = self._finished.popleft()
        if isinstance(outcome, PacelineError):
            raise outcome
        return outcome

    def close(self) -> None:
        for worker in (*self._idle, *self._busy):
            worker.close()

    def _finish_oldest(self) -> None:
        try:
            outcome = self._busy[0].receive()
        except PacelineError as error:
            outcome = error
        self._finished.append(outcome)
        worker = self._busy.popleft()
        if isinstance(outcome, ChildDiedError):
            worker.close()
        else:
            self._idle.append(worker)
