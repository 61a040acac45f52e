"""A stand-in for a model, which acts uniformly at random within the env's bounds and masks."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import ModelConfig
from pipeline.models.action_head import ActionHead
from pipeline.models.distributions import Distribution
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY, Arrays


@dataclass(frozen=True)
class _Uniform:
    neutral: Distribution  # even odds for each choice, and a standard normal for each number
    bounded: Tensor

    def sample(self, generator: torch.Generator) -> Tensor:
        rows = self.neutral.sample(generator)
        return torch.where(self.bounded, torch.erf(rows / 2**0.5), rows)  # uniform on (-1, 1)


class RandomModel:
    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        config = replace(config, sigma_type="independent", log_sigma_init=0.0)
        self._head = ActionHead(config, layout.parts, input_size=1)
        self._bounded = torch.tensor(layout.codec.rescaled)

    def inputs(self, raw: Arrays) -> Tensor | None:
        return torch.tensor(raw[MASK_KEY]) if MASK_KEY in raw else None

    def blank_memory(self, count: int) -> Tensor:
        return torch.zeros(count, 0)

    def forget(self, memory: Tensor, starting: np.ndarray) -> Tensor:
        return memory

    def act(self, mask: Tensor | None, memory: Tensor) -> tuple[_Uniform, Tensor]:
        zeros = self._head(torch.zeros(len(memory), 1))  # a new head has no bias
        return _Uniform(self._head.distribution(zeros, mask), self._bounded), memory
