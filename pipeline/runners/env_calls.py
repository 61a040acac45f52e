"""A callback's `call_envs`, which reaches the training envs of every rank."""

from typing import Any

from pipeline.envs.calls.log import Call, CallLog, calls_from_array, calls_from_list, calls_to_array
from pipeline.errors import PacelineError, RunError
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup


class EnvCalls:
    def __init__(self, collector: Any, group: ProcessGroup) -> None:
        self._collector = collector
        self._group = group
        self._log = CallLog()  # for a run that an env's failure stops, with no collector to ask
        self._starting = True  # until `on_start` is over
        self._awaited: set[str] = set()  # calls that the checkpoint could not hold
        self._explained: set[str] = set()

    def call(self, name: str, args: tuple) -> list[Any]:
        """From rank 0, while the others `serve`."""
        return self._call_here(*self._group.broadcast((name, args)))

    def serve(self) -> None:
        """Every rank calls this after rank 0's callbacks have had their turn."""
        while request := self._group.broadcast(None):
            self._call_here(*request)
        self._starting = False
        if self._awaited:
            raise RunError(
                f"The checkpoint could not hold what {min(self._awaited)} did to the envs. Make "
                "that call in your callback's on_start too, and resume again."
            )

    def state_dict(self) -> dict[str, Any]:
        self._log.prune()
        return {"log": calls_to_array(self._log.calls)}

    def load_state_dict(self, state: dict[str, Any], repeat: bool) -> None:
        """A collector's own state has the calls too, with their timing. Without one, `repeat`."""
        if "log" in state:
            calls = calls_from_array(state["log"])
        else:
            calls = calls_from_list([(0, name, args) for name, args in state["made"]])
        self._log = CallLog(calls)
        self._awaited = {call.label for call in calls if not call.can_be_saved}
        if repeat and calls:
            self._collector.restore_calls(calls)

    def _call_here(self, name: str, args: tuple) -> list[Any]:
        try:
            own, call = self._collector.call_envs(name, args)
            self._note(call)
        except PacelineError as error:  # the other ranks are waiting for an answer
            own = error
        results: list[Any] = []
        for answer in self._group.gather(own):
            if isinstance(answer, PacelineError):
                raise answer
            results += answer or []  # only rank 0 gets the answers
        return results

    def _note(self, call: Call) -> None:
        self._log.add(call)
        self._awaited.discard(call.label)
        if call.can_be_saved or call.label in self._explained:
            return
        self._explained.add(call.label)
        if not self._starting and self._group.rank == 0:
            logger.warning(
                f"No checkpoint can hold what {call.label} does, as neither its arguments nor its "
                "changes are plain data. A resume will ask you to make that call in on_start too."
            )
