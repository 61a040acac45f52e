"""`evaluator.workers`: evaluators in other processes."""

import functools
from collections import deque
from collections.abc import Callable

from torch import Tensor

from pipeline.evaluators.evaluator import Evaluator, Score
from pipeline.system.processes import Child
from pipeline.system.tensors import as_arrays


class BackgroundEvaluators:
    """They take turns, and each scores one snapshot at a time."""

    def __init__(self, build: Callable[[], Evaluator], count: int) -> None:
        self._workers = deque(Child("An evaluator process", build) for _ in range(count))
        self._latest: dict[Child, Callable[[], Score]] = {}
        try:
            for worker in self._workers:
                worker.receive()
        except BaseException:
            self.close()
            raise

    def submit(
        self, weights: dict[str, Tensor], env_step: int, to_beat: float | None
    ) -> Callable[[], Score]:
        """Returns a function that waits for the result."""
        self._workers.rotate()
        if (worker := self._workers[0]) in self._latest:
            self._latest[worker]()
        worker.send("score", as_arrays(weights), env_step, to_beat)
        self._latest[worker] = functools.cache(worker.receive)
        return self._latest[worker]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
