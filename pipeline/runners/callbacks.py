"""What a user's callback is, and what it can do to its run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError, RunError
from pipeline.system.imports import instantiate

if TYPE_CHECKING:  # naming `pipeline.Callback` should not import torch
    from pipeline.artifacts.recorder import Recorder
    from pipeline.runners.env_calls import EnvCalls
    from pipeline.runners.progress import Progress
    from pipeline.runners.stopping import Stopping

_HOOKS = ("on_start", "on_update", "on_evaluation", "on_end")


class Run:
    """What a callback can see of its run, and do to it."""

    def __init__(
        self,
        run_dir: Path,
        progress: "Progress",
        recorder: "Recorder | None",
        stopping: "Stopping",
        env_calls: "EnvCalls",
    ) -> None:
        self.dir = run_dir
        self._progress = progress
        self._recorder = recorder
        self._stopping = stopping
        self._env_calls = env_calls

    @property
    def env_steps(self) -> int:
        return self._progress.env_steps

    def log(self, values: Mapping[str, Any]) -> None:
        """Write a row of numbers, at this step, to `metrics.jsonl` and every logger."""
        numbers = {str(key): _number(key, value) for key, value in values.items()}
        assert self._recorder is not None  # callbacks run on rank 0
        self._recorder.log(self._progress.row(numbers))

    def stop(self) -> None:
        """End the run before its next update, with a last evaluation and a summary."""
        self._stopping.request()

    def call_envs(self, name: str, *args: Any) -> list[Any]:
        """Call that method of every training env, and return the results."""
        return self._env_calls.call(name, args)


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


def build_callbacks(nodes: Sequence[Mapping[str, Any]], given: Sequence[object]) -> list[object]:
    """Build the config's callbacks, and add those that came from Python."""
    if not isinstance(given, Sequence):
        raise ConfigError("Give the callbacks as a list: callbacks=[MyCallback()].")
    callbacks = [instantiate(node, f"callbacks[{index}]") for index, node in enumerate(nodes)]
    callbacks += given
    for index, callback in enumerate(callbacks):
        if isinstance(callback, type) or not any(hasattr(callback, hook) for hook in _HOOKS):
            raise ConfigError(
                f"callbacks[{index}] is {callback!r}. It must be an instance of a subclass of "
                "pipeline.Callback, such as MyCallback()."
            )
    return callbacks


def _number(key: str, value: Any) -> float:
    try:
        number = value.item() if hasattr(value, "item") else value  # NumPy's and torch's
        return number if type(number) is int else float(number)
    except (TypeError, ValueError, RuntimeError):
        raise RunError(f"run.log takes single numbers, but '{key}' is {value!r}.") from None
