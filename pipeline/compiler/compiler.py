"""The compiled functions of one part of a run, and what a checkpoint keeps of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from pipeline.compiler.function import CompiledFunction, Result


class Choice(NamedTuple):
    setting: str | bool  # `learner.compile`
    compiles: bool  # what that comes to for a new run


class Compiler:
    """Compiled code rounds in its own way, so a resumed run keeps the choices that it has made."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._functions: list[CompiledFunction] = []

    def compiled(
        self, function: Callable[..., Result], owner: nn.Module, threads: int = 1
    ) -> CompiledFunction[Result]:
        compiled = CompiledFunction(function, owner, self._choice.compiles, threads)
        self._functions.append(compiled)
        return compiled

    def recheck(self) -> None:
        for function in self._functions:
            function.recheck()

    def state_dict(self) -> dict[str, Any]:
        enabled = [index for index, function in enumerate(self._functions) if function.enabled]
        return {"setting": self._choice.setting, "enabled": enabled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resume with another setting chooses anew."""
        if state["setting"] == self._choice.setting:
            for index, function in enumerate(self._functions):
                function.enabled = index in state["enabled"]
