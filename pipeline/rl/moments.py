"""Means and variances that can be merged over time and between learners."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.system.process_group import ProcessGroup


class Moments(NamedTuple):
    """The size, mean and population variance of some samples, in float64."""

    size: Tensor
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, samples: Tensor) -> "Moments":
        """Over the first dimension, which may be empty."""
        samples, divisor = samples.double(), max(len(samples), 1)
        mean = samples.sum(0) / divisor
        variance = (samples - mean).square_().sum(0) / divisor
        return cls(samples.new_tensor(len(samples)), mean, variance)

    def merged(self, other: "Moments") -> "Moments":
        size = self.size + other.size
        share, gap = other.size / size.clamp(min=1), other.mean - self.mean
        variance = self.variance.lerp(other.variance, share) + share * (1 - share) * gap.square()
        return Moments(size, self.mean + share * gap, variance)

    def pooled(self, group: ProcessGroup) -> "Moments":
        """The moments of all ranks' samples together."""
        if group.size == 1:
            return self
        table = self.mean.new_zeros(group.size, 3, *self.mean.shape)
        table[group.rank] = torch.stack(torch.broadcast_tensors(*self))
        first, *others = (Moments(row[0].max(), row[1], row[2]) for row in group.sum(table))
        for other in others:
            first = first.merged(other)
        return first


class RunningMoments(nn.Module):
    """The moments of all samples so far. Until the first, the mean is 0 and the variance 1."""

    size: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("size", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(shape, dtype=torch.float64))

    def update(self, new: Moments, group: ProcessGroup) -> None:
        """Ranks exchange only what is new, so nothing is counted twice."""
        new = Moments(*(item.to(self.mean.device) for item in new)).pooled(group)
        self.size, self.mean, self.variance = Moments(self.size, self.mean, self.variance).merged(
            new
        )

    def forget(self) -> None:
        self.size = torch.zeros_like(self.size)
        self.mean = torch.zeros_like(self.mean)
        self.variance = torch.ones_like(self.variance)

    def divisor(self) -> Tensor:
        """The standard deviation, or 1 while the samples are all equal."""
        std = self.variance.sqrt()
        return torch.where(std > 1e-5 * self.mean.abs(), std, 1).float()


def standardise(values: Tensor, group: ProcessGroup) -> Tensor:
    """Mean 0 and sample standard deviation 1, over all ranks. A lone value becomes 0."""
    if group.size == 1 and len(values) > 1:
        std, mean = torch.std_mean(values)
    else:
        size, mean, variance = Moments.of(values).pooled(group)
        std = (variance * size / (size - 1).clamp(min=1)).sqrt()
    return (values - mean) / (std + 1e-8)


def explained_variance(value: Tensor, returns: Tensor) -> Tensor:
    """1 for a perfect critic, and 0 for one that does no better than a constant."""
    total, left = (Moments.of(items).variance for items in (returns, returns - value))
    return torch.where(total > 0, 1 - left / total, 0).float()
