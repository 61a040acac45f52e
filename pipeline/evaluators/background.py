"""`evaluator.workers`: evaluators in other processes."""

import functools
from collections import deque
from collections.abc import Callable

from torch import Tensor

from pipeline.errors import PacelineError
from pipeline.evaluators.acting import Evidence
from pipeline.evaluators.evaluator import Evaluator, Score
from pipeline.system.processes import Child, ChildDiedError
from pipeline.system.tensors import as_arrays

_NAME = "An evaluator process"


class BackgroundEvaluators:
    """They take turns, and each scores one snapshot at a time."""

    def __init__(self, build: Callable[[], Evaluator], count: int) -> None:
        self._build, self._workers = build, deque(Child(_NAME, build) for _ in range(count))
        self._latest: dict[Child, Callable[[], Score | PacelineError]] = {}
        try:
            for worker in self._workers:
                worker.receive()
        except BaseException:
            self.close()
            raise

    def submit(
        self, weights: dict[str, Tensor], env_step: int, to_beat: float | None, evidence: Evidence
    ) -> Callable[[], Score]:
        """Returns a function that waits for the result."""
        self._workers.rotate()
        worker = self._workers[0]
        if worker in self._latest and isinstance(self._latest.pop(worker)(), ChildDiedError):
            worker.close()
            self._workers[0] = worker = Child(_NAME, self._build)
            worker.receive()
        worker.send("score", as_arrays(weights), env_step, to_beat, evidence)
        self._latest[worker] = outcome = functools.cache(lambda: _score_or_error(worker))

        def wait() -> Score:
            if isinstance(score := outcome(), Exception):
                raise score
            return score

        return wait

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _score_or_error(worker: Child) -> Score | PacelineError:
    try:
        return worker.receive()
    except PacelineError as error:
        return error
