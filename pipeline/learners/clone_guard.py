"""Keeping a cloned actor whole while its critic, which starts from nothing, catches up."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

_LONGEST_HOLD = 1000  # steps of the optimisers
_LARGEST_SHARE_OF_RUN = 1 / 3
_RAMP_IN_HOLDS = 3


class CloneGuard:
    """The actor stands still for a while, and then takes a growing share of each step."""

    def __init__(self, actor: nn.Module) -> None:
        self._actor = actor
        self.hold_steps = 0  # for any actor but a clone, which leaves it free

    def hold(self, steps_in_run: float) -> None:
        self.hold_steps = max(int(min(_LONGEST_HOLD, _LARGEST_SHARE_OF_RUN * steps_in_run)), 1)

    def share(self, steps: int) -> float:
        """Return how much of a step the actor takes, after that many."""
        if not self.hold_steps:
            return 1
        return min(max(steps / self.hold_steps - 1, 0) / _RAMP_IN_HOLDS, 1)

    @contextlib.contextmanager
    def stepping(self, steps: int) -> Iterator[None]:
        """Undo the rest of whatever the block does to the actor, under any policy's groups."""
        share = self.share(steps)
        if share == 1:
            yield
            return
        before = [parameter.detach().clone() for parameter in self._actor.parameters()]
        yield
        with torch.no_grad():
            for parameter, old in zip(self._actor.parameters(), before, strict=True):
                parameter.lerp_(old, 1 - share)
