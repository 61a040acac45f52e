"""Calling a run's callbacks, and saving their state."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pipeline.artifacts.checkpoints import portable
from pipeline.errors import ConfigError
from pipeline.runners.callbacks import Run
from pipeline.runners.env_calls import EnvCalls
from pipeline.system.messages import logger


class CallbackList:
    """A callback needs no base class, so each of its methods is optional.

    An exception from one goes to `on_error`, so that the run can be saved before it stops.
    """

    def __init__(
        self,
        callbacks: Sequence[object],
        run: Run,
        env_calls: EnvCalls,
        on_error: Callable[[BaseException], None],
    ) -> None:
        self._by_name = _by_name(callbacks)
        self._run = run
        self._env_calls = env_calls
        self._on_error = on_error
        self._states: dict[str, Any] = {}
        self._steering: set[str] = set()  # the names of those that have called the envs

    def start(self) -> None:
        self.notify("on_start")
        self.state_dict()  # one that cannot be saved should fail now, and not in an hour

    def notify(self, hook: str, *details: Mapping[str, Any]) -> None:
        """Call this method of every callback. Each gets its own copy of the `details`."""
        for name, callback in self._by_name.items():
            method = getattr(callback, hook, None)
            if method is None:
                continue
            calls_before = self._env_calls.count
            try:
                method(self._run, *map(dict, details))
            except (Exception, SystemExit) as error:
                self._on_error(error)
            if self._env_calls.count > calls_before:
                self._steering.add(name)

    def state_dict(self) -> dict[str, Any]:
        """Collect the callbacks' states. One that fails here keeps its old state."""
        for name, callback in self._by_name.items():
            try:
                state = callback.state_dict() if hasattr(callback, "state_dict") else {}
                portable(state, f"{type(callback).__name__}.state_dict()")
                self._states[name] = copy.deepcopy(state)
            except Exception as error:
                self._on_error(error)
        return {"states": dict(self._states), "steering": sorted(self._steering)}

    def load_state_dict(self, saved: dict[str, Any], chosen_anew: bool) -> None:
        """Give each callback its state, and refuse a resume that lacks one that matters.

        With `chosen_anew`, the resume has set `callbacks`, so those left out are meant to go.
        """
        for name, state in saved["states"].items():
            has_steered = name in saved["steering"]
            if name not in self._by_name:
                only_looked_on = not state and not has_steered
                _drop(name, is_allowed=chosen_anew or only_looked_on)
                continue
            self._states[name] = state
            if has_steered:
                self._steering.add(name)
            if load := getattr(self._by_name[name], "load_state_dict", None):
                load(copy.deepcopy(state))


def _by_name(callbacks: Sequence[object]) -> dict[str, object]:
    """Name each by its class, as "Curriculum/0", so that order matters only within a class."""
    named = {}
    seen = Counter[str]()
    for callback in callbacks:
        kind = type(callback).__name__
        named[f"{kind}/{seen[kind]}"] = callback
        seen[kind] += 1
    return named


def _drop(name: str, is_allowed: bool) -> None:
    kind = name.partition("/")[0]
    if not is_allowed:
        raise ConfigError(
            f"The run had a callback {kind}, which this resume lacks. Pass it again, as in "
            f"pipeline.train(..., callbacks=[{kind}(...)]). To go on without it, add the "
            "override callbacks=[], or a list of those that are to stay."
        )
    logger.info(f"The run goes on without its callback {kind}.")
