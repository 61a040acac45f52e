"""How a policy tells the learner what moves in a step: parameter groups and target networks."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from pipeline.errors import ConfigError
from pipeline.rl.data import Stats

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters with a loss and an optimiser of their own. No other loss can move them."""

    parameters: Iterable[nn.Parameter]
    loss: Callable[[Any], tuple[Tensor, Stats] | None]  # of a batch; with None they stand still
    every: int = 1  # the group moves on each step whose number is a multiple of this
    learning_rate_factor: float = 1.0  # multiplies `learner.learning_rate` and its schedule
    grad_clip_value: float | None = None  # in place of `learner.grad_clip_value`

    def __post_init__(self) -> None:
        _require_period("ParameterGroup", self.every)
        if self.learning_rate_factor < 0:
            raise ConfigError("A ParameterGroup needs a learning_rate_factor of at least 0.")
        if self.grad_clip_value is not None and self.grad_clip_value <= 0:
            raise ConfigError("A ParameterGroup needs a grad_clip_value above 0, or None.")


class TargetNetwork(nn.Module, Generic[Network]):
    """A frozen copy that follows a network. The learner moves every one that a policy holds.

    On each step whose number is a multiple of `every`: copy += tau · (online - copy).
    """

    def __init__(self, online: Network, tau: float = 1.0, every: int = 1) -> None:
        super().__init__()
        _require_period("TargetNetwork", every)
        if not 0 <= tau <= 1:
            raise ConfigError(f"A TargetNetwork needs a tau between 0 and 1, not {tau}.")
        self.network: Network = copy.deepcopy(online).requires_grad_(False)
        self.tau = tau
        self.every = every
        self._online = (online,)  # in a tuple, so that it does not become our submodule

    def forward(self, *inputs: object) -> Any:
        return self.network(*inputs)

    @torch.no_grad()
    def follow(self, gate: Tensor | float = 1.0) -> None:
        """Take one Polyak step, or with a `gate` of 0 none."""
        pairs = zip(self.network.parameters(), self._online[0].parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.tau * gate)

    @torch.no_grad()
    def copy_buffers(self) -> None:
        """Take over the statistics that are no parameters, such as those of a BatchNorm."""
        pairs = zip(self.network.buffers(), self._online[0].buffers(), strict=True)
        for target, online in pairs:
            target.copy_(online)


def _require_period(owner: str, every: int) -> None:
    if every < 1 or every % 1:
        raise ConfigError(f"A {owner} needs a whole number above 0 for `every`, not {every}.")
