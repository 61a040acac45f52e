"""The steps of one rollout as they come in, and their assembly into tensors."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.envs.managers.manager import Step
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Rollout
from pipeline.rl.moments import Moments
from pipeline.rl.reward_limit import RewardLimit
from pipeline.spaces.layout import Layout, take_rows
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.messages import logger


class Row(NamedTuple):
    """One step of all envs: what the policy saw and did, and what came of it."""

    obs: Arrays
    hidden: Tensor
    first: np.ndarray
    actor_outputs: Tensor
    action: Tensor
    next_hidden: Tensor  # before any clearing for a new episode
    step: Step


class EpisodeTotals:
    """Each env's running totals, in the env's own units."""

    def __init__(self, config: Config, count: int) -> None:
        self.running = np.zeros((3, count))  # return, discounted return, length
        self.discount = config.policy.discount_factor
        self.reward_limit = RewardLimit()
        self._has_named_glitch = False

    def limited(
        self, reward: np.ndarray, ended: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """The rewards without their glitches, and whether an earlier glitch got through."""
        follows_glitch = self.reward_limit.add(reward, ended, terminated)
        if follows_glitch:
            self.running[1] = 0
        limited = self.reward_limit.apply(reward, ended)
        if not self._has_named_glitch and (changed := limited != reward).any():
            self._has_named_glitch = True
            logger.warning(
                f"A reward of {reward[changed][0]:g} dwarfs the others, and may be a glitch. It is "
                f"learnt from as {limited[changed][0]:.3g}, and in full if such rewards recur."
            )
        return limited, follows_glitch

    def add(
        self,
        steps: dict[str, np.ndarray],
        learnt_reward: np.ndarray,
        first: np.ndarray,
        cut: np.ndarray,
    ) -> dict[str, Any]:
        """The statistics of a rollout, from its (T, N) arrays. A `cut` episode has no score."""
        reward, valid = steps["reward"], steps["valid"]
        gains = np.stack([reward, learnt_reward, valid], axis=1)
        keep = ~first[:, None] * np.array([[1], [self.discount], [1]])
        totals = np.empty_like(gains)
        for t in range(len(gains)):
            self.running = totals[t] = self.running * keep[t] + gains[t]
        ended = (steps["terminated"] | steps["truncated"]) & ~cut
        return {
            "return_moments": Moments.of(torch.tensor(totals[:, 1][valid])),
            "episode_returns": totals[:, 0][ended].tolist(),
            "episode_lengths": totals[:, 2][ended].astype(int).tolist(),
        }


def assemble(rows: list[Row], model: ActorCritic, totals: EpisodeTotals, raw_obs: bool) -> Rollout:
    """Work that needs no env is done here once, rather than in every step."""
    device = model.device
    steps = {
        name: np.stack([getattr(row.step, name) for row in rows])
        for name in ("reward", "terminated", "truncated", "valid")
    }
    first = np.stack([row.first for row in rows])
    cut = np.zeros_like(first)
    for t, row in enumerate(rows):
        if row.step.cut is not None:
            cut[t] = row.step.cut
    learnt = _as_learnt(steps, rows, model.layout)
    ended = (steps["terminated"] | steps["truncated"]) & ~cut
    limited, follows_glitch = totals.limited(learnt["reward"], ended, steps["terminated"])
    counters = _sum_counters(rows, model.layout.counter_names)
    counters["rewards_limited"] = float((limited != learnt["reward"]).sum())
    failures = [row.step.failed.sum() for row in rows if row.step.failed is not None]
    counters["simulation_failures"] = float(sum(failures))
    if not raw_obs:  # a replay applies the limit as it samples, when more is known
        learnt["reward"] = limited
    bootstrap = steps["truncated"].copy()
    bootstrap[-1] = steps["valid"][-1]
    bootstrap &= ~learnt["terminated"]
    flags: dict[str, Any] = {
        name: torch.tensor(array, device=device, dtype=torch.float32 if name == "reward" else None)
        for name, array in (learnt | {"first": first, "bootstrap": bootstrap}).items()
    }
    raw = {
        key: torch.stack([torch.from_numpy(row.obs[key]) for row in rows]).to(device)
        for key in model.layout.keys
    }
    action = torch.stack([row.action for row in rows])
    mask = raw[MASK_KEY].flatten(0, 1) if MASK_KEY in raw else None
    distribution = model.distribution(torch.cat([row.actor_outputs for row in rows]), mask)
    end_rows = [(rows[t], bootstrap[t]) for t in np.flatnonzero(bootstrap.any(axis=1))] or [
        (rows[0], bootstrap[0])
    ]
    successors = [take_rows(row.step.successors(), envs) for row, envs in end_rows]
    bootstrap_obs = {
        key: torch.tensor(np.concatenate([s[key] for s in successors]), device=device)
        for key in raw
    }
    return Rollout(
        obs=raw if raw_obs else model.normaliser(raw),
        hidden=torch.stack([row.hidden for row in rows]),
        action=action,
        log_prob=distribution.log_prob(action.flatten(0, 1)).view(first.shape),
        bootstrap_obs=bootstrap_obs if raw_obs else model.normaliser(bootstrap_obs),
        bootstrap_hidden=torch.cat(
            [row.next_hidden[torch.from_numpy(envs)] for row, envs in end_rows]
        ),
        obs_samples=model.normaliser.samples(raw, flags["valid"]),
        counters=counters,
        follows_glitch=follows_glitch,
        info_totals=_sum_info(rows, cut),
        **flags,
        **totals.add(steps, limited, first, cut),
    )


def _as_learnt(steps: Arrays, rows: list[Row], layout: Layout) -> Arrays:
    """Atari's protocol: clipped rewards, and a lost life as an ending though the game goes on."""
    learnt = dict(steps)
    if layout.clips_rewards:
        learnt["reward"] = steps["reward"].clip(-1, 1)
    if layout.terminal_counter in layout.counter_names:
        counters = np.array([row.step.counters for row in rows])
        events = counters[..., layout.counter_names.index(layout.terminal_counter)] > 0
        learnt["terminated"] = steps["terminated"] | (events & steps["valid"])
    return learnt


def _sum_counters(rows: list[Row], names: tuple[str, ...]) -> dict[str, float]:
    counted = [row.step.counters[row.step.valid] for row in rows if row.step.counters is not None]
    return dict(zip(names, np.concatenate(counted).sum(0).tolist(), strict=True)) if counted else {}


def _sum_info(rows: list[Row], cut: np.ndarray) -> Tensor | None:
    steps = [(row.step, ~cut[t]) for t, row in enumerate(rows)]
    ended = [step.info[step.ended & whole] for step, whole in steps if step.info is not None]
    if not ended:
        return None
    values = np.concatenate(ended)
    given = np.isfinite(values)
    return torch.tensor(np.stack([np.where(given, values, 0).sum(axis=0), given.sum(axis=0)]))
