"""The user's own code in the training loop."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError, RunError
from pipeline.system.imports import instantiate
from pipeline.system.messages import logger

if TYPE_CHECKING:  # naming `pipeline.Callback` should not import torch
    from pipeline.runners.trainer import Trainer

_HOOKS = ("on_start", "on_update", "on_evaluation", "on_end")
_STEERING = "called the envs"  # beside the states, the names of the callbacks that have


class Run:
    """What a callback can see of its run, and do to it."""

    def __init__(self, trainer: "Trainer", run_dir: Path) -> None:
        self._trainer, self.dir = trainer, run_dir
        self._env_calls = 0

    @property
    def env_steps(self) -> int:
        return self._trainer.env_steps

    def log(self, values: Mapping[str, Any]) -> None:
        """Write a row of numbers, at this step, to `metrics.jsonl` and every logger."""
        self._trainer.log({str(key): _number(key, value) for key, value in values.items()})

    def stop(self) -> None:
        """End the run before its next update, with a last evaluation and a summary."""
        self._trainer.stop()

    def call_envs(self, name: str, *args: Any) -> list[Any]:
        """Call that method of every training env, and return the results."""
        self._env_calls += 1
        return self._trainer.call_envs(name, args)


class Callback:
    """Override any of these. They run in the trainer's process, between updates."""

    def on_start(self, run: Run) -> None:
        """Before the first update; on a resume too, after `load_state_dict`."""

    def on_update(self, run: Run, metrics: dict[str, float]) -> None:
        """After each update, with its row of `metrics.jsonl`."""

    def on_evaluation(self, run: Run, metrics: dict[str, float]) -> None:
        """After each score, with its row. `best.pt` is up to date."""

    def on_end(self, run: Run, summary: dict[str, Any]) -> None:
        """Once the run has finished and is saved. An interrupted run has not finished."""

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint keeps: numbers, text, arrays and tensors, in lists and dicts."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def build_callbacks(nodes: Sequence[Mapping[str, Any]], given: Sequence[Any]) -> list[Any]:
    """Those of the config, and then those that came from Python."""
    if not isinstance(given, Sequence):
        raise ConfigError("Give the callbacks as a list: callbacks=[MyCallback()].")
    callbacks = [*(instantiate(node, f"callbacks[{i}]") for i, node in enumerate(nodes)), *given]
    for index, callback in enumerate(callbacks):
        if isinstance(callback, type) or not any(hasattr(callback, hook) for hook in _HOOKS):
            raise ConfigError(
                f"callbacks[{index}] is {callback!r}. It must be an instance of a subclass of "
                "pipeline.Callback, such as MyCallback()."
            )
    return callbacks


class Callbacks:
    """An exception from one goes to `on_error`, so that the run can be saved before it stops."""

    def __init__(
        self, callbacks: Sequence[Any], run: Run, on_error: Callable[[BaseException], None]
    ) -> None:
        self._run, self._on_error = run, on_error
        self._by_name: dict[str, Any] = {}  # such as "Curriculum/0": order matters only among alike
        seen = Counter[str]()
        for callback in callbacks:
            name = type(callback).__name__
            self._by_name[f"{name}/{seen[name]}"] = callback
            seen[name] += 1
        self._states: dict[str, Any] = {}
        self._steering: set[str] = set()

    def notify(self, hook: str, *details: dict[str, Any]) -> None:
        for name, callback in self._by_name.items():
            if method := getattr(callback, hook, None):
                calls = self._run._env_calls
                try:
                    method(self._run, *map(dict, details))
                except (Exception, SystemExit) as error:
                    self._on_error(error)
                if self._run._env_calls > calls:
                    self._steering.add(name)

    def state_dict(self) -> dict[str, Any]:
        """A callback that fails here keeps its old state."""
        from pipeline.artifacts.checkpoints import portable

        for name, callback in self._by_name.items():
            try:
                state: Any = getattr(callback, "state_dict", dict)()
                portable(state, f"{type(callback).__name__}.state_dict()")
                self._states[name] = copy.deepcopy(state)
            except Exception as error:
                self._on_error(error)
        return self._states | ({_STEERING: sorted(self._steering)} if self._steering else {})

    def load_state_dict(self, states: dict[str, Any], chosen_anew: bool = False) -> None:
        """With `chosen_anew`, the resume has set `callbacks`, so those left out are meant to go.

        One with no state, which has never called the envs, only looked on and can always go.
        """
        self._states = {name: state for name, state in states.items() if name != _STEERING}
        self._steering = set(states.get(_STEERING, ()))
        for name, state in list(self._states.items()):
            if name in self._by_name:
                if load := getattr(self._by_name[name], "load_state_dict", None):
                    load(copy.deepcopy(state))
                continue
            kind = name.partition("/")[0]
            if (state or name in self._steering) and not chosen_anew:
                raise ConfigError(
                    f"The run had a callback {kind}, which this resume lacks. Pass it again, as in "
                    f"pipeline.train(..., callbacks=[{kind}(...)]). To go on without it, add the "
                    "override callbacks=[], or a list of those that are to stay."
                )
            logger.info(f"The run goes on without its callback {kind}.")
            del self._states[name]
            self._steering.discard(name)


def _number(key: str, value: Any) -> float:
    try:
        number = value.item() if hasattr(value, "item") else value  # NumPy's and torch's
        return number if type(number) is int else float(number)
    except (TypeError, ValueError, RuntimeError):
        raise RunError(f"run.log takes single numbers, but '{key}' is {value!r}.") from None
