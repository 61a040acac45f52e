"""A collector in another process, one rollout ahead of the learner."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pipeline.collectors.collector import Collector
from pipeline.envs.calls.log import Call, CallLog
from pipeline.errors import PacelineError
from pipeline.models.build import Networks
from pipeline.rl.data import GameRollout, Rollout, rollout_from_plain
from pipeline.system.processes import Child
from pipeline.system.shared_array import SharedArray, shared_file
from pipeline.system.shared_buffer import SharedBuffer
from pipeline.system.tensors import as_arrays

# Builds a collector and its own model, given a way to ask whether the learner is at work.
CollectorBuilder = Callable[[Callable[[], bool]], tuple[Collector, Networks]]


class BackgroundCollector:
    """`collect` hands over the rollout in flight, and starts the next with the present weights.

    So every rollout but the first is exactly one update old, whichever side is faster.
    """

    def __init__(self, build: CollectorBuilder, model: Networks) -> None:
        self._model = model
        descriptor = shared_file()
        self._descriptor = descriptor
        self._buffer = SharedBuffer(descriptor)
        with contextlib.closing(SharedArray.create(np.dtype(bool), 1, in_memory=False)) as waiting:
            self._waiting = waiting.map()
            self._child = Child(
                "The collector process",
                lambda: _CollectorProcess(build, SharedBuffer(descriptor), waiting.map()),
                [descriptor, waiting.descriptor],
            )
        self._calls = CallLog()  # a copy of the manager's, which dies with the process
        self._in_flight = False
        self._next: Rollout | GameRollout | None = None
        self._failure: PacelineError | None = None

    def wait_until_ready(self) -> None:
        self._child.receive()

    def collect(self) -> Rollout | GameRollout:
        self._wait_for_rollout()
        if self._next is None:
            self._start_rollout()
            self._wait_for_rollout()
        rollout = self._next
        self._next = None
        assert rollout is not None
        self._start_rollout()
        return rollout

    def call_envs(self, name: str, args: tuple) -> tuple[list[Any], Call]:
        self._wait_for_rollout()
        results, call = self._child.call("call_envs", name, args)
        self._calls.add(call)
        return results, call

    def calls_made(self) -> list[Call]:
        self._calls.prune()
        return self._calls.calls

    def restore_calls(self, calls: list[Call]) -> None:
        self._child.call("restore_calls", calls)
        self._calls = CallLog(calls)

    def state_dict(self) -> dict[str, Any]:
        self._wait_for_rollout()
        ahead = None if self._next is None else self._next.to_plain()
        return self._child.call("state_dict") | {"ahead": ahead}

    def load_state_dict(self, state: dict[str, Any] | None, env_steps: int) -> None:
        if state is not None and state["ahead"] is not None:
            self._next = rollout_from_plain(state["ahead"])
        self._child.call("load_state_dict", as_arrays(state), env_steps)
        self._calls = CallLog(self._child.call("calls_made"))

    def close(self) -> None:
        self._child.close()
        os.close(self._descriptor)

    def _start_rollout(self) -> None:
        self._child.send("collect", self._buffer.put(self._model.state_dict()))
        self._in_flight = True

    def _wait_for_rollout(self) -> None:
        if self._in_flight:
            self._in_flight = False
            self._waiting[0] = True
            try:
                self._next = rollout_from_plain(self._buffer.take(self._child.receive()))
            except PacelineError as error:
                self._failure = error
            self._waiting[0] = False
        if self._failure:  # each time: a callback may have caught it, and the envs are in mid-step
            raise self._failure


class _CollectorProcess:
    def __init__(self, build: CollectorBuilder, buffer: SharedBuffer, waiting: np.ndarray) -> None:
        torch.set_num_threads(1)
        self._collector, self._model = build(lambda: not waiting[0])
        self._buffer = buffer

    def collect(self, weights: Any) -> Any:
        self._model.load_state_dict(self._buffer.take(weights))
        return self._buffer.put(self._collector.collect().to_plain())

    def state_dict(self) -> Any:
        return as_arrays(self._collector.state_dict())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._collector, name)
