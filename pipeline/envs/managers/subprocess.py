"""`env_manager=subprocess`: plain envs in worker processes, which are restarted when they fail."""

import contextlib
import itertools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.config.schema import ManagerConfig, SubprocessManagerConfig
from pipeline.envs.calls.log import Call
from pipeline.envs.findings import Findings
from pipeline.envs.managers.group import RESET, CallAnswer
from pipeline.envs.managers.manager import EnvIds, ManagerSetup
from pipeline.envs.managers.sequential import PlainEnvManager
from pipeline.envs.managers.worker import Worker
from pipeline.envs.source import EnvSource
from pipeline.errors import EnvCrashError
from pipeline.spaces.observations import Arrays
from pipeline.system.machine import available_cores
from pipeline.system.messages import logger
from pipeline.system.processes import can_start_children
from pipeline.system.shared_array import SharedArray


class SubprocessManager(PlainEnvManager):
    """All envs run in workers: one in the trainer could be neither timed out nor restarted."""

    def __init__(self, setup: ManagerSetup[SubprocessManagerConfig]) -> None:
        super().__init__(setup)
        config = setup.config
        self._config = config
        self._source = setup.source
        self._restart_times: list[float] = []
        self._shared = self._share_buffers() if config.shared_memory else ()
        self._workers: list[Worker] = []
        self._replaying = False
        self._worker_count = min(config.workers or available_cores(), self.count)
        edges = [self.count * i // self._worker_count for i in range(self._worker_count + 1)]
        try:
            for start, stop in itertools.pairwise(edges):
                self._workers.append(self._start(slice(start, stop)))
            for worker in self._workers:
                self._request_envs(worker)
            for index, worker in enumerate(self._workers):
                try:
                    worker.receive("construction")
                except EnvCrashError as crash:
                    self._restart(index, crash, reset=False)
        except BaseException:
            self.close()
            raise

    @classmethod
    def resolve(cls, config: ManagerConfig, source: EnvSource) -> tuple[ManagerConfig, str]:
        if can_start_children():
            return config, ""
        return replace(config, type="base"), "This system has no worker processes for the envs."

    @classmethod
    def probe(cls, config: ManagerConfig, source: EnvSource, ids: EnvIds) -> Findings:
        """Try the env in a worker, where a crash or a hang cannot take the trainer with it."""
        assert isinstance(config, SubprocessManagerConfig)
        worker = Worker(source, ids, slice(0, 1), config.timeout_seconds)
        with contextlib.closing(worker.child):
            worker.receive("construction")
            worker.child.send("probe")
            return worker.receive("construction or reset")

    def close(self) -> None:
        for worker in self._workers:
            worker.child.dismiss()
        for worker in self._workers:
            worker.child.close()
        for array in self._shared:
            array.close()
        self._workers = []
        self._shared = ()

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        """A replay that goes astray is no fault of the env's, so it uses up no restarts."""
        self._replaying = True
        try:
            return super()._restore(state)
        finally:
            self._replaying = False

    def _call_each(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        return [answer for worker in self._workers for answer in worker.call(name, args, seed)]

    def _repeat(self, call: Call) -> None:
        for worker in self._workers:
            worker.repeat(call)

    def _share_buffers(self) -> tuple[SharedArray, ...]:
        shared: list[SharedArray] = []
        try:
            for buffer in (self.commands, self.results):
                shared.append(SharedArray.create(buffer.dtype, self.count))
        except OSError as error:
            for array in shared:
                array.close()
            logger.warning(
                f"Too little shared memory ({error.strerror}): {self.ids.role} envs use pipes."
            )
            return ()
        self.commands = shared[0].map()
        self.results = shared[1].map()
        return tuple(shared)

    def _run(self) -> np.ndarray:
        restarted = np.zeros(self.count, bool)
        for worker in self._workers:
            self._send(worker)
        for index, worker in enumerate(self._workers):
            try:
                self._receive(worker)
            except EnvCrashError as crash:
                self._restart(index, crash, reset=True)
                restarted[worker.rows] = True
        return restarted

    def _send(self, worker: Worker) -> None:
        if self._shared:
            worker.child.send("run_shared")
        else:
            worker.child.send("run_piped", self.commands[worker.rows])

    def _receive(self, worker: Worker) -> None:
        resetting = self.commands["kind"][worker.rows.start] == RESET
        answer = worker.receive("reset" if resetting else "step or the reset after it")
        if not self._shared:
            self.results[worker.rows] = np.frombuffer(answer, self.results.dtype)

    def _start(self, rows: slice) -> Worker:
        timeout = self._config.timeout_seconds
        return Worker(self._source, self.ids, rows, timeout, self._shared, self._worker_count)

    def _request_envs(self, worker: Worker) -> None:
        worker.receive("construction")
        worker.child.send("build", self.layout, self.facts, self._shared, worker.rows)

    def _restart(self, index: int, crash: EnvCrashError, reset: bool) -> None:
        """Replace a worker, as often as it takes and `max_retry` allows."""
        if self._replaying:  # the first crash is the replay's fault, and not the env's
            try:
                return self._replace_worker(index, reset)
            except EnvCrashError as again:
                crash = again
        for in_a_row in itertools.count():
            self._count_restart(crash, in_a_row)
            try:
                return self._replace_worker(index, reset)
            except EnvCrashError as again:
                crash = again

    def _replace_worker(self, index: int, reset: bool) -> None:
        """Start a new worker. With `reset`, its envs get the earlier calls and begin episodes."""
        self._workers[index].child.close()
        worker = self._start(self._workers[index].rows)
        self._workers[index] = worker
        self._request_envs(worker)
        worker.receive("construction")
        if not reset:
            return
        if self._calls.calls:
            self._reset_worker(worker)  # the methods may use what a reset sets up
            for call in self._calls.calls:
                worker.repeat(call)
        self._reset_worker(worker)

    def _reset_worker(self, worker: Worker) -> None:
        self.commands["kind"][worker.rows] = RESET
        self._send(worker)
        self._receive(worker)

    def _count_restart(self, crash: EnvCrashError, in_a_row: int) -> None:
        bound = self._config.max_retry
        window = self._config.retry_window_seconds
        now = time.monotonic()
        recent = [when for when in self._restart_times if now - when < window]
        if max(len(recent), in_a_row) >= bound:
            raise EnvCrashError(
                f"Stopping after {bound} restarts (env_manager.max_retry) within {window:g} s. "
                f"{crash}"
            )
        self._restart_times = [*recent, now]
        lines = str(crash).splitlines()
        cause = lines[0] if len(lines) == 1 else f"{lines[0]} {lines[-1]}"
        logger.warning(f"Restarting a worker ({len(recent) + 1} of at most {bound} times). {cause}")
