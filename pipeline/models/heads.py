"""An actor's last layer, and the distribution that its outputs describe."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError
from pipeline.models.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    Joint,
    SquashedGaussian,
)
from pipeline.models.layers import POLICY_GAIN, linear
from pipeline.spaces.layout import Layout
from pipeline.spaces.masks import Part

# A network's output needs bounds; a free parameter does not.
_LOG_SIGMA_RANGE = (-10.0, 2.0)
_SQUASHED_LOG_SIGMA_RANGE = (-5.0, 2.0)


class Head(nn.Module, ABC):
    """A linear layer that starts near zero. A subclass says what its outputs mean."""

    def __init__(self, input_size: int, output_size: int) -> None:
        super().__init__()
        self.output = linear(input_size, output_size, POLICY_GAIN)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features)

    @abstractmethod
    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution: ...


class ActionHead(Head):
    """Logits for each choice, and a Gaussian for each Box."""

    def __init__(self, config: ModelConfig, parts: tuple[Part, ...], input_size: int) -> None:
        sizes = [math.prod(part.shape) for part in parts]
        sigma_sizes = [0 if part.options else math.prod(part.shape) for part in parts]
        sigmas = sum(sigma_sizes)
        log_sigma_init = _log_sigma_init(config) if sigmas else 0.0
        conditioned_sigmas = sigmas if config.sigma_type == "conditioned" else 0
        free_sigmas = sigmas - conditioned_sigmas
        super().__init__(input_size, sum(sizes) + conditioned_sigmas)
        self._parts = parts
        self._sizes = sizes
        self._sigma_sizes = sigma_sizes
        self._log_sigma_init = log_sigma_init
        self._is_conditioned = conditioned_sigmas > 0
        self.log_sigma = nn.Parameter(
            torch.full((free_sigmas,), log_sigma_init), requires_grad=free_sigmas > 0
        )

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        log_sigma: Tensor = self.log_sigma
        if self._is_conditioned:
            outputs, raw = outputs.split([sum(self._sizes), sum(self._sigma_sizes)], dim=1)
            log_sigma = (raw + self._log_sigma_init).clamp(*_LOG_SIGMA_RANGE)
        if len(self._parts) == 1:
            return part_distribution(self._parts[0], outputs, log_sigma, mask)
        pieces = zip(
            self._parts,
            outputs.split(self._sizes, dim=1),
            log_sigma.split(self._sigma_sizes, dim=-1),
            strict=True,
        )
        members = [part_distribution(part, own, sigma, mask) for part, own, sigma in pieces]
        return Joint(self._parts, members)


class SquashedGaussianHead(Head):
    """A mean and a log sigma for each dimension of a Box, whose samples go through tanh."""

    bounded: Tensor

    def __init__(self, config: ModelConfig, layout: Layout, input_size: int) -> None:
        super().__init__(input_size, 2 * layout.codec.width)
        self._log_sigma_init = _log_sigma_init(config)
        self.register_buffer("bounded", torch.tensor(layout.codec.rescaled), persistent=False)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> SquashedGaussian:
        mean, raw = outputs.chunk(2, dim=1)
        log_sigma = (raw + self._log_sigma_init).clamp(*_SQUASHED_LOG_SIGMA_RANGE)
        return SquashedGaussian(mean, log_sigma, self.bounded)


def part_distribution(
    part: Part, outputs: Tensor, log_sigma: Tensor, mask: Tensor | None
) -> Categorical | Gaussian:
    """Build one part's distribution from its own outputs, and from the whole joined mask."""
    own_mask = None
    if mask is not None and part.mask_start is not None:
        own_mask = mask[:, part.mask_entries].unflatten(1, part.shape)
    if part.options:
        return Categorical(outputs.unflatten(1, part.shape), own_mask)
    if part.rows:
        outputs = outputs.unflatten(1, part.shape)
        log_sigma = log_sigma.unflatten(-1, part.shape)
    return Gaussian(outputs, log_sigma, own_mask)


def _log_sigma_init(config: ModelConfig) -> float:
    if config.sigma_type is None or config.log_sigma_init is None:
        raise ConfigError(
            "Continuous actions need a model.sigma_type and a model.log_sigma_init, not null."
        )
    return config.log_sigma_init
