"""What passes from the collector through the learner to a policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeline.rl.moments import Moments

Observations = dict[str, Tensor]  # by field, with the joined mask under "action_mask"


@dataclass(frozen=True)
class Rollout:
    """T steps of N envs. Tensors start with (T, N) unless they say otherwise."""

    obs: Observations  # normalised just as the acting policy saw them; for a replay, raw
    memory: Tensor  # the recurrent state before each step; of width 0 without one
    first: Tensor  # an episode begins here
    action: Tensor  # as sampled: before clipping and rescaling
    log_prob: Tensor  # under the policy that acted
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    valid: Tensor  # false for padding, which no loss or statistic may use
    cut: Tensor  # the episode had a future, but the next row does not show it
    cut_obs: Observations  # (K, ...): what the K cut steps led to, in row-major order
    cut_memory: Tensor  # (K, H)
    obs_moments: dict[str, Moments]  # of the raw observations, for the normaliser
    return_moments: Moments  # of the running discounted return, for the reward scale
    episode_returns: list[float]  # of the episodes that ended, in the env's own units
    episode_lengths: list[int]
    counters: dict[str, float] = field(default_factory=dict)  # the env's own, summed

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
        return map_leaves(vars(self), Moments, list)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Rollout":
        moments: dict[str, Any] = {
            "obs_moments": {key: Moments(*items) for key, items in plain["obs_moments"].items()},
            "return_moments": Moments(*plain["return_moments"]),
        }
        return cls(**(plain | moments))


class Targets(NamedTuple):
    """What a policy works out from a rollout before an epoch. Each is (T, N)."""

    advantage: Tensor
    returns: Tensor  # in the critic's own units
    value: Tensor  # likewise


class Sequences(NamedTuple):
    """How B sequences of L steps pass through a model's memory."""

    memory: Tensor  # (B, H), before the first step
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


def in_chunks(
    function: Callable[..., Tensor], obs: Observations, *columns: Tensor, size: int = 512
) -> Tensor:
    """One number for each row. Chunks bound a CNN's activations, and stay in cache."""
    results = columns[0].new_empty(len(columns[0]))
    for start in range(0, len(results), size):
        rows = slice(start, start + size)
        results[rows] = function({key: obs[key][rows] for key in obs}, *(c[rows] for c in columns))
    return results


def map_leaves(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts, lists and tuples, with `function` applied to each leaf of `kind`."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(item, kind, function) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        items = [map_leaves(item, kind, function) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return tree
