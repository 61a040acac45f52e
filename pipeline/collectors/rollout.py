"""The steps of one rollout as they come in, and their assembly into tensors."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.envs.findings import EnvFacts
from pipeline.envs.managers.manager import EnvManager, Step
from pipeline.models.actor import Actor
from pipeline.rl.data import Observations, Rollout
from pipeline.rl.returns import running_returns
from pipeline.spaces.layout import take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays


class Row(NamedTuple):
    """One step of all envs: what the actor saw and did, and what came of it."""

    obs: Arrays
    hidden: Tensor
    first: np.ndarray
    actor_outputs: Tensor
    action: Tensor
    next_hidden: Tensor  # before any clearing for a new episode
    step: Step


class EpisodeTotals:
    """The return and the length of each env's episode so far, in the env's own units."""

    def __init__(self, count: int) -> None:
        self.returns = np.zeros(count)
        self.lengths = np.zeros(count)

    def add(
        self, reward: np.ndarray, valid: np.ndarray, first: np.ndarray, ended: np.ndarray
    ) -> tuple[list[float], list[int]]:
        """Take in a rollout's (T, N) arrays, and return the totals of the episodes that ended."""
        returns = running_returns(reward, first, discount=1, before=self.returns)
        lengths = running_returns(valid, first, discount=1, before=self.lengths)
        self.returns = returns[-1]
        self.lengths = lengths[-1]
        return returns[ended].tolist(), lengths[ended].astype(int).tolist()


def assemble(
    rows: list[Row], actor: Actor, envs: EnvManager, totals: EpisodeTotals, is_for_replay: bool
) -> Rollout:
    """Build a rollout. Work that needs no env is done here once, rather than in every step."""

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=actor.device)

    steps = [row.step for row in rows]
    reward = np.array([step.reward for step in steps], np.float64)
    terminated = np.array([step.terminated for step in steps])
    truncated = np.array([step.truncated for step in steps])
    valid = np.array([step.valid for step in steps])
    first = np.array([row.first for row in rows])
    cut = np.zeros_like(valid)
    for t, step in enumerate(steps):
        if step.cut is not None:
            cut[t] = step.cut
    final = terminated | truncated
    returns, lengths = totals.add(reward, valid, first, ended=final & ~cut)
    final[-1] |= valid[-1]

    raw_obs = {key: _stacked(rows, key).to(actor.device) for key in envs.layout.keys}
    raw_final_obs = {key: tensor(array) for key, array in _final_obs(rows, final).items()}
    action = torch.stack([row.action for row in rows])
    if is_for_replay:
        obs = raw_obs
        final_obs = raw_final_obs
        log_prob = action.new_zeros(valid.shape)
    else:
        obs = actor.normaliser(raw_obs)
        final_obs = actor.normaliser(raw_final_obs)
        log_prob = _log_prob(rows, actor, raw_obs, action)
    return Rollout(
        obs=obs,
        hidden=torch.stack([row.hidden for row in rows]),
        first=tensor(first),
        action=action,
        log_prob=log_prob,
        reward=tensor(reward),
        terminated=tensor(terminated | (_terminal_events(steps, envs.facts) & valid)),
        truncated=tensor(truncated),
        cut=tensor(cut),
        valid=tensor(valid),
        final=tensor(final),
        final_obs=final_obs,
        final_hidden=torch.stack([row.next_hidden for row in rows])[tensor(final)],
        obs_samples=actor.normaliser.samples(raw_obs, tensor(valid)),
        episode_returns=returns,
        episode_lengths=lengths,
        counters=sum_counters(steps, envs.facts.counter_names),
        info_totals=sum_info(steps, cut),
    )


def _stacked(rows: list[Row], key: str) -> Tensor:
    one = torch.from_numpy(rows[0].obs[key])
    stacked = one.new_empty((len(rows), *one.shape))  # torch's memory is aligned alike in every run
    np.concatenate([row.obs[key] for row in rows], out=stacked.flatten(0, 1).numpy())
    return stacked


def _final_obs(rows: list[Row], final: np.ndarray) -> Arrays:
    """Return what the `final` steps led to, in row-major order."""
    # Before the last row, those are just the steps that ended an episode.
    pieces = [rows[t].step.final_obs for t in np.flatnonzero(final[:-1].any(axis=1))]
    pieces.append(take_rows(rows[-1].step.successors(), final[-1]))
    return {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[-1]}


def _log_prob(rows: list[Row], actor: Actor, obs: Observations, action: Tensor) -> Tensor:
    mask = obs[MASK_KEY].flatten(0, 1) if MASK_KEY in obs else None
    distribution = actor.distribution(torch.cat([row.actor_outputs for row in rows]), mask)
    return distribution.log_prob(action.flatten(0, 1)).view(action.shape[:2])


def _terminal_events(steps: list[Step], facts: EnvFacts) -> np.ndarray:
    """Apply Atari's protocol: a lost life is learnt as an ending, though the game goes on."""
    if facts.terminal_counter not in facts.counter_names:
        return np.zeros((), bool)
    counters = np.array([step.counters for step in steps])
    return counters[..., facts.counter_names.index(facts.terminal_counter)] > 0


def sum_counters(steps: list[Step], names: tuple[str, ...]) -> dict[str, float]:
    totals = {}
    counted = [step.counters[step.valid] for step in steps if step.counters is not None]
    if counted:
        totals = dict(zip(names, np.concatenate(counted).sum(0).tolist(), strict=True))
    failed = [step.failed for step in steps if step.failed is not None]
    return totals | {"simulation_failures": float(np.sum(failed))}


def sum_info(steps: list[Step], cut: np.ndarray) -> Tensor | None:
    ended = [
        step.info[step.ended & ~cut[t]] for t, step in enumerate(steps) if step.info is not None
    ]
    if not ended:
        return None
    values = np.concatenate(ended)
    given = np.isfinite(values)
    return torch.tensor(np.stack([np.where(given, values, 0).sum(axis=0), given.sum(axis=0)]))
