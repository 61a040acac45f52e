"""A callback's `call_envs`, which reaches the training envs of every rank."""

from typing import Any, Protocol

from pipeline.envs.calls.log import Call
from pipeline.errors import PacelineError, RunError
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup


class HasEnvs(Protocol):
    """A collector. Its env manager keeps the log of calls."""

    def call_envs(self, name: str, args: tuple) -> tuple[list[Any], Call]: ...

    def calls_made(self) -> list[Call]: ...


class EnvCalls:
    def __init__(self, collector: HasEnvs, group: ProcessGroup) -> None:
        self.count = 0  # of the calls that this rank has made
        self._collector = collector
        self._group = group
        self._starting = True  # until `on_start` is over
        self._awaited: set[str] = set()  # calls that the checkpoint could not hold
        self._explained: set[str] = set()

    def call(self, name: str, args: tuple) -> list[Any]:
        """Call the envs of every rank. Rank 0 does this while the others `serve`."""
        self.count += 1
        name, args = self._group.broadcast((name, args))
        return self._call_here(name, args)

    def serve(self) -> None:
        """Answer rank 0's calls. Every rank does this once the callbacks have had their turn."""
        while request := self._group.broadcast(None):  # rank 0's None says that it has no more
            self._call_here(*request)
        self._starting = False
        if self._awaited:
            raise RunError(
                f"The checkpoint could not hold what {min(self._awaited)} did to the envs. Make "
                "that call in your callback's on_start too, and resume again."
            )

    def expect_lost_calls(self) -> None:
        """After a resume, require `on_start` to repeat the calls that could not be saved."""
        calls = self._collector.calls_made()
        self._awaited = {call.label for call in calls if not call.can_be_saved}

    def _call_here(self, name: str, args: tuple) -> list[Any]:
        own: list[Any] | PacelineError
        try:
            own, call = self._collector.call_envs(name, args)
        except PacelineError as error:  # the other ranks are waiting for an answer
            own = error
        else:
            self._awaited.discard(call.label)
            self._warn_if_lost(call)
        results: list[Any] = []
        for answer in self._group.gather(own):
            if isinstance(answer, PacelineError):
                raise answer
            results += answer or []  # only rank 0 gets the answers
        return results

    def _warn_if_lost(self, call: Call) -> None:
        if call.can_be_saved or call.label in self._explained:
            return
        self._explained.add(call.label)
        if not self._starting and self._group.rank == 0:
            logger.warning(
                f"No checkpoint can hold what {call.label} does, as neither its arguments nor its "
                "changes are plain data. A resume will ask you to make that call in on_start too."
            )
