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
        """Compute mean = Σx / n and variance = Σ(x - mean)² / n over the first dimension.

        Without samples, both are 0.
        """
        samples = samples.double()
        divisor = max(len(samples), 1)
        mean = samples.sum(0) / divisor
        variance = (samples - mean).square_().sum(0) / divisor
        return cls(samples.new_tensor(len(samples)), mean, variance)

    @classmethod
    def of_valid(cls, values: Tensor, valid: Tensor) -> "Moments":
        """Compute `of(values[valid])` without a shape that depends on the data."""
        values = values.double().flatten()
        valid = valid.flatten()
        size = valid.double().sum()
        mean = torch.where(valid, values, 0).sum() / size.clamp(min=1)
        variance = torch.where(valid, values - mean, 0).square_().sum() / size.clamp(min=1)
        return cls(size, mean, variance)

    def merged(self, other: "Moments") -> "Moments":
        """Combine two sets of samples, of which `other` has the share s.

        mean = mean₁ + s · gap, with gap = mean₂ - mean₁
        variance = (1 - s) · variance₁ + s · variance₂ + s · (1 - s) · gap²
        """
        size = self.size + other.size
        share = other.size / size.clamp(min=1)
        gap = other.mean - self.mean
        variance = self.variance.lerp(other.variance, share) + share * (1 - share) * gap.square()
        return Moments(size, self.mean + share * gap, variance)

    def pooled(self, process_group: ProcessGroup) -> "Moments":
        """Merge the moments of all ranks."""
        if process_group.size == 1:
            return self
        table = self.mean.new_zeros(process_group.size, 3, *self.mean.shape)
        table[process_group.rank] = torch.stack(torch.broadcast_tensors(*self))
        rows = process_group.sum(table)
        total, *others = [Moments(size.max(), mean, variance) for size, mean, variance in rows]
        for other in others:
            total = total.merged(other)
        return total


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

    def update(self, new: Moments, process_group: ProcessGroup) -> None:
        """Merge in new samples. Ranks exchange only what is new, so nothing is counted twice."""
        new = Moments(*(item.to(self.mean.device) for item in new)).pooled(process_group)
        self.assign(Moments(self.size, self.mean, self.variance).merged(new))

    def assign(self, moments: Moments) -> None:
        self.size.copy_(moments.size)
        self.mean.copy_(moments.mean)
        self.variance.copy_(moments.variance)

    def forget(self) -> None:
        self.size.zero_()
        self.mean.zero_()
        self.variance.fill_(1)

    def divisor(self) -> Tensor:
        """Return √variance, or 1 while the samples are all equal."""
        std = self.variance.sqrt()
        return torch.where(std > 1e-5 * self.mean.abs(), std, 1).float()


def standardise(values: Tensor, process_group: ProcessGroup) -> Tensor:
    """Compute (values - mean) / (sample standard deviation + 1e-8), over all ranks' values.

    A lone value becomes 0.
    """
    if process_group.size == 1 and len(values) > 1:
        std, mean = torch.std_mean(values)
    else:
        size, mean, variance = Moments.of(values).pooled(process_group)
        std = (variance * size / (size - 1).clamp(min=1)).sqrt()
    return (values - mean) / (std + 1e-8)


def explained_variance(value: Tensor, returns: Tensor) -> Tensor:
    """Compute 1 - Var(returns - value) / Var(returns): 1 for a perfect critic, 0 for a constant."""
    total = Moments.of(returns).variance
    unexplained = Moments.of(returns - value).variance
    return torch.where(total > 0, 1 - unexplained / total, 0).float()
