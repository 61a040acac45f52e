"""`runner=parallel`: a collector in another process, one rollout ahead of the learner."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.collectors.collector import Collector
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Rollout
from pipeline.system.processes import Child
from pipeline.system.shared_array import SharedArray, shared_file
from pipeline.system.shared_buffer import Mailbox
from pipeline.system.tensors import from_wire, to_wire


class AheadCollector:
    """`collect` hands over the rollout in flight, and starts the next with the present weights.

    So every rollout but the first is exactly one update old, whichever side is faster.
    """

    def __init__(self, build: Callable[[], Collector], model: ActorCritic) -> None:
        self._model = model
        self._descriptor = descriptor = shared_file()
        self._mailbox = Mailbox(descriptor)
        with contextlib.closing(SharedArray.create(np.dtype(bool), 1, in_memory=False)) as waiting:
            self._waiting = waiting.map()
            self._child = Child(
                "The collector process",
                lambda: _Server(build(), Mailbox(descriptor), waiting.map()),
                [descriptor, waiting.descriptor],
            )
        self._in_flight = False
        self._next: Rollout | None = None

    def wait_until_ready(self) -> None:
        self._child.receive()

    def collect(self) -> Rollout:
        if not self._in_flight and self._next is None:
            self._start()
        self._land()
        rollout, self._next = self._next, None
        assert rollout is not None
        self._start()
        return rollout

    def state_dict(self) -> dict[str, Any]:
        self._land()
        ahead = None if self._next is None else self._next.to_plain()
        return from_wire(self._child.call("state_dict")) | {"ahead": ahead}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        if state is not None and state["ahead"] is not None:
            self._next = Rollout.from_plain(state["ahead"])
        self._child.call("load_state_dict", to_wire(state), env_steps)

    def close(self) -> None:
        self._child.close()
        os.close(self._descriptor)

    def _start(self) -> None:
        self._child.send("collect", self._mailbox.put(self._model.state_dict()))
        self._in_flight = True

    def _land(self) -> None:
        if self._in_flight:
            self._in_flight, self._waiting[0] = False, True
            self._next = Rollout.from_plain(self._mailbox.take(self._child.receive()))
            self._waiting[0] = False


class _Server:
    def __init__(self, collector: Collector, mailbox: Mailbox, learner_waits: np.ndarray) -> None:
        self._collector, self._mailbox = collector, mailbox
        collector.envs.learner_is_busy = lambda: not learner_waits[0]

    def collect(self, weights: Any) -> Any:
        self._collector.model.load_state_dict(self._mailbox.take(weights))
        return self._mailbox.put(self._collector.collect().to_plain())

    def state_dict(self) -> Any:
        return to_wire(self._collector.state_dict())

    def load_state_dict(self, state: Any, env_steps: int) -> None:
        self._collector.load_state_dict(from_wire(state), env_steps)

    def close(self) -> None:
        self._collector.close()
