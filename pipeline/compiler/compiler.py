"""The compiled functions of one part of a run, and what a checkpoint keeps of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from pipeline.compiler.function import CompiledFunction, Result


class Choice(NamedTuple):
    setting: str | bool  # `learner.compile`
    compiles: bool  # what that comes to for a new run
    updates_user_code: bool = False  # whether that goes for an update with a user's code too
    acts_with_user_code: bool = False


class Compiler:
    """Compiled code rounds in its own way, so a resumed run keeps the choices that it has made."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self._functions: list[CompiledFunction] = []

    def compiled(
        self,
        function: Callable[..., Result],
        owner: nn.Module,
        threads: int = 1,
        takes_user_code: bool = False,
    ) -> CompiledFunction[Result]:
        enabled = self.choice.compiles
        compiled = CompiledFunction(function, owner, enabled, threads, takes_user_code)
        self._functions.append(compiled)
        return compiled

    def state_dict(self) -> dict[str, Any]:
        enabled = [index for index, function in enumerate(self._functions) if function.enabled]
        return {"setting": self.choice.setting, "enabled": enabled}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A resume with another setting chooses anew."""
        if state["setting"] == self.choice.setting:
            for index, function in enumerate(self._functions):
                function.enabled = index in state["enabled"]
