"""What passes from the collector through the learner to a policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeline.rl.moments import Moments
from pipeline.system.tensors import map_leaves

Observations = dict[str, Tensor]  # by field, with the joined mask under "action_mask"
_SAVED_AS = {  # checkpoint format 1
    "hidden": "memory",
    "bootstrap": "cut",
    "bootstrap_obs": "cut_obs",
    "bootstrap_hidden": "cut_memory",
}


@dataclass(frozen=True)
class Rollout:
    """T steps of N envs. Tensors start with (T, N) unless they say otherwise."""

    obs: Observations  # normalised just as the acting policy saw them; for a replay, raw
    hidden: Tensor  # the recurrent state before each step; of width 0 without one
    first: Tensor  # an episode begins here
    action: Tensor  # as sampled: before clipping and rescaling
    log_prob: Tensor  # under the policy that acted
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    valid: Tensor  # false for padding, which no loss or statistic may use
    bootstrap: Tensor  # the next row does not follow: a truncation, or the rollout's end
    bootstrap_obs: Observations  # (K, ...): what those K steps led to, in row-major order
    bootstrap_hidden: Tensor  # (K, H)
    obs_samples: Observations  # (rows, features): the valid raw values, for the normaliser
    return_moments: Moments  # of the running discounted return, for the reward scale
    episode_returns: list[float]  # of the episodes that ended, in the env's own units
    episode_lengths: list[int]
    counters: dict[str, float] = field(default_factory=dict)  # the env's own, summed
    # (2, keys): the sum of each `info` value over the episodes that ended, and how many had it
    info_totals: Tensor | None = None
    follows_glitch: bool = False  # the first rewards of the run have turned out to be one

    @property
    def flat_obs(self) -> Observations:
        """(T × N, ...)"""
        return {key: value.flatten(0, 1) for key, value in self.obs.items()}

    def to(self, device: torch.device) -> "Rollout":
        if self.reward.device == device:
            return self
        return Rollout(**map_leaves(vars(self), Tensor, lambda tensor: tensor.to(device)))

    def to_plain(self) -> dict[str, Any]:
        """Without classes of our own, as a checkpoint needs it."""
        plain = {_SAVED_AS.get(name, name): value for name, value in vars(self).items()}
        return map_leaves(plain, Moments, list)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Rollout":
        names = {key: name for name, key in _SAVED_AS.items()}
        values = {names.get(key, key): value for key, value in plain.items()}
        values["return_moments"] = Moments(*values["return_moments"])
        if (stored := values.pop("obs_moments", None)) is not None:
            values["obs_samples"] = {key: _samples_with(*items) for key, items in stored.items()}
        return cls(**values)


def _samples_with(size: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """A stored rollout may have only the moments of its observations."""
    signs = 1 - 2 * (torch.arange(int(size)) % 2)
    return mean.flatten() + signs[:, None] * variance.flatten().sqrt()


class Targets(NamedTuple):
    """What a policy works out from a rollout before an epoch. Each is (T, N)."""

    advantage: Tensor
    returns: Tensor  # in the critic's own units
    value: Tensor  # likewise


class Sequences(NamedTuple):
    """How B sequences of L steps pass through a recurrent model."""

    hidden: Tensor  # (B, H), before the first step
    first: Tensor  # (L, B)
    rows: Tensor  # the valid ones among the L × B steps


class Minibatch(NamedTuple):
    """Valid steps only, one to a row. `model(batch)` gives outputs for the same rows."""

    obs: Observations  # for a recurrent model, all L × B steps of `sequences`
    sequences: Sequences | None
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    advantage: Tensor
    returns: Tensor
    value: Tensor
    start_log_prob: Tensor | None = None  # under the policy as this update began, if that is newer


class Transitions(NamedTuple):
    """Samples from a replay, each of up to n steps."""

    obs: Observations
    next_obs: Observations  # after those steps; of no meaning where `terminated`
    action: Tensor
    rewards: Tensor  # (B, n), with zeros past the last step
    steps: Tensor
    terminated: Tensor
    weight: Tensor  # corrects for prioritised sampling
    target: Tensor = torch.empty(0)  # from the policy's `targets`


def in_chunks(
    function: Callable[..., Tensor], obs: Observations, *columns: Tensor, size: int = 512
) -> Tensor:
    """One number for each row. Chunks bound a CNN's activations, and stay in cache."""
    results = columns[0].new_empty(len(columns[0]))
    for start in range(0, len(results), size):
        rows = slice(start, start + size)
        results[rows] = function({key: obs[key][rows] for key in obs}, *(c[rows] for c in columns))
    return results
