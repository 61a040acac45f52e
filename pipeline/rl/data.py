"""What passes from the collector through the learner to a policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeline.system.tensors import map_leaves

Observations = dict[str, Tensor]  # by field, with the joined mask under "action_mask"
Stats = dict[str, Tensor]  # scalars to log, by name


@dataclass(frozen=True)
class Rollout:
    """T steps of N envs. Tensors start with (T, N) unless they say otherwise."""

    obs: Observations  # normalised just as the acting policy saw them; for a replay, raw
    hidden: Tensor  # the hidden state before each step; of width 0 without an RNN
    first: Tensor  # an episode begins here
    action: Tensor  # as sampled: before clipping and rescaling
    log_prob: Tensor  # under the policy that acted; zeros for a replay
    reward: Tensor  # the env's own from the collector, and training rewards for a policy
    terminated: Tensor
    truncated: Tensor
    cut: Tensor  # truncated by the collector, and so no whole episode
    valid: Tensor  # false for padding, which no loss or statistic may use
    final: Tensor  # the next row does not follow: an episode's end, or the rollout's
    final_obs: Observations  # (K, ...): what those K steps led to, in row-major order
    final_hidden: Tensor  # (K, H)
    obs_samples: Observations  # (rows, features): the valid raw values, for the normaliser
    episode_returns: list[float]  # of the episodes that ended, in the env's own units
    episode_lengths: list[int]
    counters: dict[str, float]  # the env's own, summed
    # (2, keys): the sum of each `info` value over the episodes that ended, and how many had it
    info_totals: Tensor | None

    @property
    def ended(self) -> Tensor:
        """A whole episode ends here."""
        return (self.terminated | self.truncated) & ~self.cut

    @property
    def flat_obs(self) -> Observations:
        """(T × N, ...)"""
        return {key: value.flatten(0, 1) for key, value in self.obs.items()}

    @property
    def next_obs(self) -> Observations:
        """What each valid step led to: at an episode's end, its final observation."""
        successors = {key: value.roll(-1, dims=0) for key, value in self.obs.items()}
        for key, value in successors.items():
            value[self.final] = self.final_obs[key]
        return successors

    def to(self, device: torch.device) -> "Rollout":
        if self.reward.device == device:
            return self
        return Rollout(**map_leaves(vars(self), Tensor, lambda tensor: tensor.to(device)))

    def to_plain(self) -> dict[str, Any]:
        """Return the keywords that rebuild it, as a checkpoint holds no classes."""
        return dict(vars(self))


@dataclass(frozen=True)
class GameRollout:
    """T steps of N envs with several agents. What it shares with `Rollout` is of whole envs."""

    groups: list[Rollout | None]  # with agents as columns; None if a group had no turn
    agent_rewards: Tensor  # (T, N, agents), of past snapshots too
    terminated: Tensor
    valid: Tensor
    episode_returns: list[float]  # the mean of the agents that learn
    episode_lengths: list[int]
    counters: dict[str, float]
    info_totals: Tensor | None

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"groups": [own and own.to_plain() for own in self.groups]}


def rollout_from_plain(plain: dict[str, Any]) -> Rollout | GameRollout:
    if "groups" not in plain:
        return Rollout(**plain)
    fields = dict(plain)
    fields["groups"] = [None if own is None else Rollout(**own) for own in plain["groups"]]
    return GameRollout(**fields)


class Targets(NamedTuple):
    """What a policy works out from a rollout before an epoch. Each is (T, N)."""

    advantage: Tensor
    returns: Tensor  # in the critic's own units
    value: Tensor  # in the critic's own units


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
    next_obs: Observations | None = None  # if the policy sets `needs_next_obs`
    extras: Mapping[str, Tensor] = MappingProxyType({})  # from the policy's `extras`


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

    @property
    def sequences(self) -> None:
        """A replay holds single steps."""
        return None


Batch = Minibatch | Transitions


def take_rows(obs: Observations, rows: Tensor | slice | int) -> Observations:
    return {key: value[rows] for key, value in obs.items()}


def in_chunks(
    function: Callable[..., Tensor], obs: Observations, *columns: Tensor, size: int = 512
) -> Tensor:
    """Apply a function that gives one number a row. Chunks bound memory, and fit a cache."""
    results = columns[0].new_empty(len(columns[0]))
    for start in range(0, len(results), size):
        rows = slice(start, start + size)
        results[rows] = function(take_rows(obs, rows), *(column[rows] for column in columns))
    return results
