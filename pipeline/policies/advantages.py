"""Advantages and value targets from a critic."""

import copy

import torch
from torch import Tensor, nn

from pipeline.config.schema import A2CConfig
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Observations, Rollout, Targets, in_chunks
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.rl.returns import gae
from pipeline.system.process_group import Team


class AdvantageEstimator(nn.Module):
    """GAE in the units of the rewards, with the critic's targets in its own."""

    def __init__(
        self,
        model: ActorCritic,
        team: Team,
        discount: float,
        gae_lambda: float,
        value_norm: bool,
        target_critic_tau: float | None = None,
    ) -> None:
        super().__init__()
        self.model, self._team, self._tau = model, team, target_critic_tau
        self.discount, self._lambda = discount, gae_lambda
        self.return_moments = RunningMoments() if value_norm else None
        self.slow_model = copy.deepcopy(model).requires_grad_(False) if self._tau else None

    @classmethod
    def from_config(cls, config: A2CConfig, model: ActorCritic, team: Team) -> "AdvantageEstimator":
        options = config.gae_lambda, config.value_norm, config.target_critic_tau
        return cls(model, team, config.discount_factor, *options)

    def forward(self, rollout: Rollout) -> Targets:
        value = self._values(rollout.flat_obs, rollout.memory.flatten(0, 1)).view_as(rollout.reward)
        next_value = value.roll(-1, dims=0)
        next_value.masked_scatter_(rollout.cut, self._values(rollout.cut_obs, rollout.cut_memory))
        ends = rollout.terminated, rollout.truncated, rollout.valid
        advantage = gae(rollout.reward, value, next_value, *ends, self.discount, self._lambda)
        returns = advantage + value
        if self.return_moments is not None:
            self.return_moments.update(Moments.of(returns[rollout.valid]), self._team)
            self.model.value_unit = self.return_moments.divisor()
        return Targets(advantage, returns / self.model.value_unit, value / self.model.value_unit)

    @torch.no_grad()
    def follow(self) -> None:
        """Move the slow critic a little way towards the one being trained."""
        if self.slow_model is not None and self._tau:
            for slow, fast in zip(
                self.slow_model.parameters(), self.model.parameters(), strict=True
            ):
                slow.lerp_(fast, self._tau)

    def _values(self, obs: Observations, memory: Tensor) -> Tensor:
        critic = self.model if self.slow_model is None else self.slow_model
        return in_chunks(critic.value, obs, memory) * self.model.value_unit
