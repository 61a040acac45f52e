"""Advantages and value targets from a critic."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.models.actor_critic import ActorCritic
from pipeline.models.layers import save_as
from pipeline.rl.data import Observations, Rollout, Targets, in_chunks
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.rl.returns import gae
from pipeline.system.process_group import ProcessGroup


class AdvantageEstimator(nn.Module):
    """GAE in the units of the rewards, with the critic's targets in its own."""

    def __init__(
        self,
        model: ActorCritic,
        group: ProcessGroup,
        discount: float,
        gae_lambda: float,
        value_norm: bool,
        target_critic_tau: float | None = None,
    ) -> None:
        super().__init__()
        self.model, self._group, self._tau = model, group, target_critic_tau
        self._discount, self._lambda = discount, gae_lambda
        self.return_moments = RunningMoments() if value_norm else None
        self.target_model = copy.deepcopy(model).requires_grad_(False) if self._tau else None
        save_as(self, target_model="slow_model")

    @classmethod
    def from_config(
        cls, config: Any, model: ActorCritic, group: ProcessGroup
    ) -> "AdvantageEstimator":
        """From a config with the keys of A2C's."""
        options = config.gae_lambda, config.value_norm, config.target_critic_tau
        return cls(model, group, config.discount_factor, *options)

    def forward(self, rollout: Rollout) -> Targets:
        value = self._values(rollout.flat_obs, rollout.hidden.flatten(0, 1)).view_as(rollout.reward)
        next_value = value.roll(-1, dims=0)
        next_value.masked_scatter_(
            rollout.bootstrap, self._values(rollout.bootstrap_obs, rollout.bootstrap_hidden)
        )
        ends = rollout.terminated, rollout.truncated, rollout.valid
        advantage = gae(rollout.reward, value, next_value, *ends, self._discount, self._lambda)
        returns = advantage + value
        if self.return_moments is not None:
            self.return_moments.update(Moments.of(returns[rollout.valid]), self._group)
            self.model.set_value_unit(self.return_moments.divisor())
        return Targets(advantage, returns / self.model.value_unit, value / self.model.value_unit)

    def set_discount(self, discount: float) -> None:
        self._discount = discount

    @torch.no_grad()
    def update_target_critic(self) -> None:
        """A Polyak update, if there is a target critic."""
        if self.target_model is not None and self._tau:
            pairs = zip(self.target_model.parameters(), self.model.parameters(), strict=True)
            for target, online in pairs:
                target.lerp_(online, self._tau)

    follow = update_target_critic  # its name in the first release

    def _values(self, obs: Observations, hidden: Tensor) -> Tensor:
        critic = self.model if self.target_model is None else self.target_model
        return in_chunks(critic.value, obs, hidden) * self.model.value_unit
