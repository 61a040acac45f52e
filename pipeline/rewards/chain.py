"""The reward chain of an on-policy learner: clip, limit glitches, and scale."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import EnvConfig
from pipeline.rewards.limit import RewardLimit
from pipeline.rewards.units import Units
from pipeline.rl.data import Rollout
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.rl.returns import running_returns
from pipeline.system.process_group import ProcessGroup


class RewardChain:
    """Turns the env's rewards into training rewards. Reported returns never pass through it."""

    def __init__(
        self,
        config: EnvConfig,
        units: Units,
        discount: float,
        clips: bool,
        process_group: ProcessGroup,
    ) -> None:
        self._config = config
        self._units = units
        self._discount = discount
        self._clips = clips
        self._process_group = process_group
        self._limit = RewardLimit()
        self._running_returns = np.zeros(())  # of each env's episode so far
        self.return_moments = RunningMoments()
        self.limited_count = 0  # of the latest rollout's rewards, over all ranks
        self.found_earlier_glitch = False  # the latest rollout showed that a glitch got through

    def __call__(self, rollout: Rollout) -> Rollout:
        """Return the rollout with training rewards. A reward model's bonus is added to these."""
        rewards = clipped(rollout.reward, self._clips).cpu().numpy()
        rewards = self._without_glitches(rewards, rollout)
        self._fit_unit(rewards, rollout)
        limited = torch.tensor(rewards, dtype=torch.float32, device=rollout.reward.device)
        return replace(rollout, reward=self._units.env_to_training(limited))

    def state_dict(self) -> dict[str, Any]:
        """Each rank has its own."""
        return {
            "limit": self._limit.state_dict(),
            "running_returns": self._running_returns,
            "return_moments": self.return_moments.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._limit.load_state_dict(state["limit"])
        self._running_returns = state["running_returns"]
        self.return_moments.load_state_dict(state["return_moments"])

    def _without_glitches(self, rewards: np.ndarray, rollout: Rollout) -> np.ndarray:
        ended = rollout.ended.cpu().numpy()
        found_glitch = self._limit.add(rewards, ended, rollout.terminated.cpu().numpy())
        if found_glitch:
            self._running_returns = np.zeros(())
        limited = self._limit.apply(rewards, ended)
        counts = torch.tensor([int(found_glitch), self._limit.report(rewards, limited)])
        ranks_with_glitch, self.limited_count = self._process_group.sum(counts).tolist()
        self.found_earlier_glitch = ranks_with_glitch > 0
        if self.found_earlier_glitch:
            self.return_moments.forget()
        return limited

    def _fit_unit(self, rewards: np.ndarray, rollout: Rollout) -> None:
        """With `env.norm_reward`, the unit is the standard deviation of the discounted return."""
        if self._config.norm_reward:
            first = rollout.first.cpu().numpy()
            returns = running_returns(rewards, first, self._discount, self._running_returns)
            self._running_returns = returns[-1]
            samples = torch.tensor(returns[rollout.valid.cpu().numpy()])
            self.return_moments.update(Moments.of(samples), self._process_group)
        self._units.set_reward(self.return_moments.divisor() / (self._config.reward_scale or 1))


def clipped(rewards: Tensor, clips: bool) -> Tensor:
    """Apply Atari's protocol, if the env follows it: every reward lies within ±1."""
    return rewards.clamp(-1, 1) if clips else rewards
