"""Distributions over the policy's action rows, with masks inside them.

`sample` and `mode` give (B, width); `log_prob` and `entropy` give (B,), summed over the columns.
"""

import math
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.spaces.masks import Part

_FORBIDDEN = -1e30  # finite, so that a row with no valid option gives zeros and not NaN
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(Protocol):
    def sample(self, generator: torch.Generator) -> Tensor: ...
    def mode(self) -> Tensor: ...
    def log_prob(self, action: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...


class Categorical:
    """Independent choices, from logits (..., columns, options)."""

    def __init__(self, logits: Tensor, mask: Tensor | None) -> None:
        self.logits = logits if mask is None else torch.where(mask, logits, _FORBIDDEN)
        self.mask = mask

    def sample(self, generator: torch.Generator) -> Tensor:
        # Gumbel noise cannot land on a masked option, as rounding in a cumulative sum could.
        noise = _exponential_like(self.logits, generator)
        return (self.logits - noise.clamp_(min=1e-30).log_()).argmax(-1).float()

    def mode(self) -> Tensor:
        return self.logits.argmax(-1).float()

    def log_prob(self, action: Tensor) -> Tensor:
        return self._log_probs().gather(-1, action.long().unsqueeze(-1)).sum((-2, -1))

    def entropy(self) -> Tensor:
        log_probs = self._log_probs()
        return -(log_probs.exp() * log_probs).sum((-2, -1))

    def probs(self) -> Tensor:
        probs = self.logits.softmax(-1)
        return probs if self.mask is None else probs * self.mask

    def given(self, row: Tensor, used: Tensor) -> "Categorical":
        assert self.mask is not None
        return Categorical(_pick(self.logits, row), _pick(self.mask, row) & used[:, None, None])

    def _log_probs(self) -> Tensor:
        log_probs = self.logits.log_softmax(-1)
        return log_probs if self.mask is None else torch.where(self.mask, log_probs, 0.0)


class Gaussian:
    """Independent normals, from means (..., columns). Masked columns are 0 and do not count."""

    def __init__(self, mean: Tensor, log_sigma: Tensor, mask: Tensor | None) -> None:
        self.mean = mean
        self.log_sigma = log_sigma
        self.mask = mask

    def sample(self, generator: torch.Generator) -> Tensor:
        noise = _normal_like(self.mean, generator)
        return self._used(torch.addcmul(self.mean, noise, self.log_sigma.exp()))

    def mode(self) -> Tensor:
        return self._used(self.mean)

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) / self.log_sigma.exp()
        return self._used(torch.addcmul(-_LOG_SQRT_2PI - self.log_sigma, z, z, value=-0.5)).sum(-1)

    def entropy(self) -> Tensor:
        entropy = self._used(self.log_sigma + (0.5 + _LOG_SQRT_2PI)).sum(-1)
        return entropy.expand(self.mean.shape[:-1])

    def given(self, row: Tensor, used: Tensor) -> "Gaussian":
        assert self.mask is not None
        mean = _pick(self.mean, row)
        log_sigma = _pick(self.log_sigma.expand_as(self.mean), row)
        return Gaussian(mean, log_sigma, _pick(self.mask, row) & used[:, None])

    def _used(self, values: Tensor) -> Tensor:
        return values if self.mask is None else torch.where(self.mask, values, 0.0)


class SquashedGaussian:
    """A normal, put through tanh in the dimensions that have two bounds."""

    def __init__(self, mean: Tensor, log_sigma: Tensor, bounded: Tensor) -> None:
        self._normal = Gaussian(mean, log_sigma, None)
        self._bounded = bounded

    def sample(self, generator: torch.Generator) -> Tensor:
        return self._squash(self._normal.sample(generator))

    def mode(self) -> Tensor:
        return self._squash(self._normal.mean)

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """Draw from torch's global generator. Gradients flow through both results."""
        normal = self._normal
        raw = torch.addcmul(normal.mean, torch.randn_like(normal.mean), normal.log_sigma.exp())
        return self._squash(raw), self._raw_log_prob(raw)

    def log_prob(self, action: Tensor) -> Tensor:
        raw = action.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        return self._raw_log_prob(torch.where(self._bounded, raw, action))

    def entropy(self) -> Tensor:
        """Estimate it from one sample: there is no closed form."""
        return -self.sample_with_log_prob()[1]

    def _squash(self, raw: Tensor) -> Tensor:
        return torch.where(self._bounded, raw.tanh(), raw)

    def _raw_log_prob(self, raw: Tensor) -> Tensor:
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))  # log(1 - tanh²)
        return self._normal.log_prob(raw) - torch.where(self._bounded, log_slope, 0.0).sum(1)


class Joint:
    """Several parts side by side. A dependent part holds a row for each option of its parent."""

    def __init__(self, parts: tuple[Part, ...], members: list[Categorical | Gaussian]) -> None:
        self._parts = parts
        self._members = members
        self._parents_first = sorted(range(len(parts)), key=self._depth)

    def sample(self, generator: torch.Generator) -> Tensor:
        return self._choose(generator)

    def mode(self) -> Tensor:
        return self._choose(None)

    def log_prob(self, action: Tensor) -> Tensor:
        terms = [member.log_prob(columns) for _, member, columns in self.given(action)]
        return torch.stack(terms).sum(0)

    def entropy(self) -> Tensor:
        """Exact: each row of a dependent part is weighted by the chance that it is reached."""
        terms = [
            member.entropy()
            if part.parent is None
            else (self._marginal(part.parent) * member.entropy()).sum(-1)
            for part, member in zip(self._parts, self._members, strict=True)
        ]
        return torch.stack(terms).sum(0)

    def given(self, action: Tensor) -> list[tuple[Part, Categorical | Gaussian, Tensor]]:
        """Return each part, its distribution given the rest of the action, and its columns."""
        chosen = self._split(action)
        return [
            (part, self._given(index, chosen), chosen[index])
            for index, part in enumerate(self._parts)
        ]

    def _split(self, action: Tensor) -> dict[int, Tensor]:
        return dict(enumerate(action.split([part.width for part in self._parts], dim=1)))

    def _choose(self, generator: torch.Generator | None) -> Tensor:
        chosen: dict[int, Tensor] = {}
        for index in self._parents_first:
            member = self._given(index, chosen)
            chosen[index] = member.mode() if generator is None else member.sample(generator)
        return torch.cat([chosen[index] for index in range(len(chosen))], dim=1)

    def _given(self, index: int, chosen: dict[int, Tensor]) -> Categorical | Gaussian:
        parent = self._parts[index].parent
        if parent is None:
            return self._members[index]
        row = chosen[parent][:, 0].long()
        parent_mask = self._given(parent, chosen).mask
        # A parent whose own row is empty made no choice, so nothing that hangs on it counts.
        used = row >= 0 if parent_mask is None else parent_mask[:, 0].any(-1)
        return self._members[index].given(row, used)

    def _marginal(self, index: int) -> Tensor:
        member = self._members[index]
        parent = self._parts[index].parent
        assert isinstance(member, Categorical)
        probs = member.probs().squeeze(-2)
        return probs if parent is None else (self._marginal(parent)[:, :, None] * probs).sum(1)

    def _depth(self, index: int) -> int:
        parent = self._parts[index].parent
        return 0 if parent is None else 1 + self._depth(parent)


def _exponential_like(values: Tensor, generator: torch.Generator) -> Tensor:
    if torch.compiler.is_exporting():  # ONNX has a generator of its own, and no exponential
        return -torch.rand_like(values).clamp(min=1e-30).log()
    return torch.empty_like(values).exponential_(generator=generator)


def _normal_like(values: Tensor, generator: torch.Generator) -> Tensor:
    if torch.compiler.is_exporting():
        return torch.randn_like(values)
    return torch.empty_like(values).normal_(generator=generator)


def _pick(rows: Tensor, row: Tensor) -> Tensor:
    """`rows[b, row[b]]` for each b."""
    index = row.reshape(-1, *[1] * (rows.ndim - 1)).expand(-1, 1, *rows.shape[2:])
    return rows.gather(1, index).squeeze(1)
