"""Actions drawn uniformly at random, within the env's bounds and masks."""

import math

import torch
from torch import Tensor

from pipeline.models.distributions import Distribution, Joint
from pipeline.models.heads import part_distribution
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY, Arrays


class Uniform:
    """For `count` envs. A dimension without two bounds is drawn from a standard normal."""

    def __init__(
        self, layout: Layout, count: int, mask: Tensor | None, device: torch.device
    ) -> None:
        members = []
        for part in layout.parts:
            zeros = torch.zeros(count, math.prod(part.shape), device=device)
            members.append(part_distribution(part, zeros, zeros, mask))
        self._neutral: Distribution = Joint(layout.parts, members)
        self._bounded = torch.tensor(layout.codec.rescaled, device=device)

    def sample(self, generator: torch.Generator) -> Tensor:
        rows = self._neutral.sample(generator)
        return torch.where(self._bounded, torch.erf(rows / 2**0.5), rows)  # uniform on (-1, 1)


class RandomActor:
    """Stands in for an actor, as a baseline."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def inputs(self, raw: Arrays) -> Tensor | None:
        return torch.tensor(raw[MASK_KEY]) if MASK_KEY in raw else None

    def initial_hidden(self, count: int) -> Tensor:
        return torch.zeros(count, 0)

    def act(self, mask: Tensor | None, hidden: Tensor) -> tuple[Uniform, Tensor]:
        return Uniform(self.layout, len(hidden), mask, hidden.device), hidden
