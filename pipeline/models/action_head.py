"""The actor's last layer, and the distribution that its outputs describe."""

import math

import torch
from torch import Tensor, nn

from pipeline.config.schema import ModelConfig
from pipeline.models.distributions import Categorical, Distribution, Gaussian, Joint
from pipeline.models.layers import POLICY_GAIN, linear
from pipeline.spaces.masks import Part

LOG_SIGMA_RANGE = (-10.0, 2.0)  # a network's output needs bounds; a free parameter does not


class ActionHead(nn.Module):
    def __init__(self, config: ModelConfig, parts: tuple[Part, ...], input_size: int) -> None:
        super().__init__()
        self._parts, self._log_sigma_init = parts, config.log_sigma_init
        self._sizes = [math.prod(part.shape) for part in parts]
        self._sigma_sizes = [0 if part.options else math.prod(part.shape) for part in parts]
        sigmas = sum(self._sigma_sizes)
        self._conditioned = sigmas > 0 and config.sigma_type == "conditioned"
        self.output = linear(input_size, sum(self._sizes) + sigmas * self._conditioned, POLICY_GAIN)
        free = 0 if self._conditioned else sigmas
        self.log_sigma = nn.Parameter(torch.full((free,), config.log_sigma_init or 0.0), free > 0)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        log_sigma: Tensor = self.log_sigma
        if self._conditioned:
            outputs, raw = outputs.split([sum(self._sizes), sum(self._sigma_sizes)], dim=1)
            log_sigma = (raw + self._log_sigma_init).clamp(*LOG_SIGMA_RANGE)
        if len(self._parts) == 1:
            return part_distribution(self._parts[0], outputs, log_sigma, mask)
        members = [
            part_distribution(*arguments, mask)
            for arguments in zip(
                self._parts,
                outputs.split(self._sizes, dim=1),
                log_sigma.split(self._sigma_sizes, dim=-1),
                strict=True,
            )
        ]
        return Joint(self._parts, members)


def part_distribution(
    part: Part, outputs: Tensor, log_sigma: Tensor, mask: Tensor | None
) -> Categorical | Gaussian:
    own_mask = None
    if mask is not None and part.mask_start is not None:
        own_mask = mask[:, part.mask_start : part.mask_start + outputs.shape[1]]
        own_mask = own_mask.unflatten(1, part.shape)
    if part.options:
        return Categorical(outputs.unflatten(1, part.shape), own_mask)
    if part.rows:
        outputs, log_sigma = outputs.unflatten(1, part.shape), log_sigma.unflatten(-1, part.shape)
    return Gaussian(outputs, log_sigma, own_mask)
