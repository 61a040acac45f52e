"""Snapshots on their way to a score: evaluated at once, or by background processes."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pipeline.config.schema import EvaluatorConfig
from pipeline.evaluators.evaluator import Episodes, Evaluator
from pipeline.system.processes import Child
from pipeline.system.tensors import from_wire, to_wire


@dataclass(frozen=True)
class Snapshot:
    env_step: int
    update: int
    wall_seconds: float
    weights: dict[str, Tensor]
    to_beat: float | None  # the best score when it was taken; None asks for a full evaluation


@dataclass
class _Job:
    snapshot: Snapshot
    worker: Child | None = None  # while it is being evaluated
    episodes: Episodes | None = None


class ScoreQueue:
    """Gives scores back in order, a fixed number of updates after their snapshots.

    It waits rather than be late, so timing never changes a run. At most one snapshot for each
    worker is being evaluated, and at most `lag_updates` are held.
    """

    def __init__(self, config: EvaluatorConfig, build: Callable[[], Evaluator]) -> None:
        self._lag = config.lag_updates if config.workers else 0
        self._jobs: deque[_Job] = deque()
        self._inline = None if config.workers else build()
        self._workers = [
            Child("An evaluator process", lambda: _Server(build())) for _ in range(config.workers)
        ]
        self._idle = deque(self._workers)

    def wait_until_ready(self) -> None:
        for worker in self._workers:
            worker.receive()

    @property
    def pending(self) -> list[Snapshot]:
        return [job.snapshot for job in self._jobs]

    def submit(self, snapshot: Snapshot) -> None:
        job = _Job(snapshot)
        self._jobs.append(job)
        if self._inline is not None:
            job.episodes = self._inline.score(snapshot.weights, snapshot.to_beat)
            return
        if not self._idle:
            self._wait_for(next(older for older in self._jobs if older.worker))
        job.worker = self._idle.popleft()
        job.worker.send("score", to_wire(snapshot.weights), snapshot.to_beat)

    def pop_due(self, update: int | None) -> tuple[Snapshot, Episodes] | None:
        """The oldest score if it takes effect by `update`. With None, every score does."""
        if not self._jobs:
            return None
        job = self._jobs[0]
        if update is not None and update < job.snapshot.update + self._lag:
            return None
        self._wait_for(job)
        assert job.episodes is not None
        return self._jobs.popleft().snapshot, job.episodes

    def close(self) -> None:
        for part in (self._inline, *self._workers):
            if part is not None:
                part.close()

    def _wait_for(self, job: _Job) -> None:
        if job.worker is not None:
            job.episodes = job.worker.receive()
            self._idle.append(job.worker)
            job.worker = None


class _Server:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator

    def score(self, weights: Any, to_beat: float | None) -> Episodes:
        return self._evaluator.score(from_wire(weights), to_beat)

    def close(self) -> None:
        self._evaluator.close()
