"""A callback's `call_envs`, which reaches the training envs of every rank."""

import copy
from typing import Any

from pipeline.artifacts.checkpoints import portable
from pipeline.errors import PacelineError, RunError
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup


class EnvCalls:
    def __init__(self, collector: Any, group: ProcessGroup) -> None:
        self._collector, self._group = collector, group
        self._made: list[tuple[str, tuple]] = []
        self._warned_of: set[str] = set()

    def call(self, name: str, args: tuple) -> list[Any]:
        """From rank 0, while the others `serve`."""
        if repeatable := self._can_be_saved(name, args):
            args = copy.deepcopy(args)  # the caller may change them later
        return self._call_here(*self._group.broadcast((name, args, repeatable)))

    def serve(self) -> None:
        """Every rank calls this after rank 0's callbacks have had their turn."""
        while request := self._group.broadcast(None):
            self._call_here(*request)

    def state_dict(self) -> dict[str, Any]:
        return {"made": self._made}

    def load_state_dict(self, state: dict[str, Any], repeat: bool) -> None:
        """A collector's own state has the calls too, with their timing. Without one, `repeat`."""
        self._made = list(state["made"])
        for name, args in self._made if repeat else ():
            self._collector.call_envs(name, args, True)

    def _call_here(self, name: str, args: tuple, repeatable: bool) -> list[Any]:
        try:
            own = self._collector.call_envs(name, args, repeatable)
        except PacelineError as error:  # the other ranks are waiting for an answer
            own = error
        results: list[Any] = []
        for answer in self._group.gather(own):
            if isinstance(answer, PacelineError):
                raise answer
            results += answer or []  # only rank 0 gets the answers
        if repeatable:
            self._made.append((name, args))
        return results

    def _can_be_saved(self, name: str, args: tuple) -> bool:
        try:
            portable(args, f"call_envs('{name}')")
        except RunError as error:
            if name not in self._warned_of:
                self._warned_of.add(name)
                logger.warning(f"A resumed run will not repeat this call. {error}")
            return False
        return True
