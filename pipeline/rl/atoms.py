"""Distributions of returns over evenly spaced values, the atoms (Bellemare et al., 2017)."""

import torch
from torch import Tensor


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Share the probability of each of (B, K) values between the two atoms around it.

    The nearer atom gets more, so that the mean is kept. A value outside counts as the last atom.
    """
    last = len(atoms) - 1
    position = (last * (values - atoms[0]) / (atoms[-1] - atoms[0])).nan_to_num().clamp(0, last)
    below = position.clamp(max=last - 1).long()
    upper_share = probabilities * (position - below)
    result = probabilities.new_zeros(len(values), len(atoms))
    result.scatter_add_(1, below, probabilities - upper_share)
    return result.scatter_add_(1, below + 1, upper_share)


def lower_of_two(probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Of (2, B, K) distributions, return for each row the one with the lower mean."""
    means = (probabilities * atoms).sum(2, keepdim=True)
    return torch.where(means[0] <= means[1], probabilities[0], probabilities[1])
