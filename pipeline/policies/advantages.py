"""Advantages and value targets from a critic of states."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.compiler.compiler import Compiler
from pipeline.compiler.function import CompiledFunction
from pipeline.models.model import Model
from pipeline.policies.groups import TargetNetwork
from pipeline.rewards.units import ReturnMoments
from pipeline.rl.data import Observations, Rollout, Targets, in_chunks, take_rows
from pipeline.rl.moments import Moments
from pipeline.rl.returns import gae
from pipeline.system.process_group import ProcessGroup


class AdvantageEstimator(nn.Module):
    """GAE in training rewards, with the critic's targets in the critic's own units."""

    def __init__(
        self,
        model: Model,
        process_group: ProcessGroup,
        discount: float,
        gae_lambda: float,
        value_norm: bool,
        target_critic_tau: float | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self._discount = np.array(discount, np.float64)
        self._gae_lambda = gae_lambda
        self._process_group = process_group
        self.return_moments = ReturnMoments() if value_norm else None
        self.target = TargetNetwork(model, target_critic_tau) if target_critic_tau else None
        self._run_critic: CompiledFunction[Tensor] | None = None
        self._run_gae: CompiledFunction[Targets] | None = None

    @property
    def discount(self) -> float:
        return float(self._discount)

    @discount.setter
    def discount(self, value: float) -> None:
        """It changes in place, as replacing an attribute would have the update recorded again."""
        self._discount[...] = value

    def compile_with(self, compiler: Compiler, threads: int) -> None:
        self._run_critic = compiler.compiled(self._critic, self, threads)
        self._run_gae = compiler.compiled(self._gae, self)

    def forward(self, rollout: Rollout) -> Targets:
        if self._run_critic is not None and self._run_gae is not None:
            self._run_critic.recheck()  # a policy may change the model between epochs too
            self._run_gae.recheck()
        value = self._values(rollout.flat_obs, rollout.hidden.flatten(0, 1))
        value = value.view_as(rollout.reward)
        next_value = self._next_values(rollout, value)
        discount = torch.tensor(self.discount, dtype=torch.float64, device=value.device)
        flags = rollout.terminated, rollout.truncated, rollout.valid
        return (self._run_gae or self._gae)(rollout.reward, value, next_value, flags, discount)

    def _gae(
        self,
        reward: Tensor,
        value: Tensor,
        next_value: Tensor,
        flags: tuple[Tensor, Tensor, Tensor],
        discount: Tensor,
    ) -> Targets:
        terminated, truncated, valid = flags
        advantage = gae(
            reward, value, next_value, terminated, truncated, valid, discount, self._gae_lambda
        )
        returns = advantage + value
        units = self.model.units
        if self.return_moments is not None:
            self.return_moments.update(Moments.of_valid(returns, valid), self._process_group)
            units.fit_value(self.return_moments)
        return Targets(
            advantage=advantage,
            returns=units.training_to_critic(returns),
            value=units.training_to_critic(value),
        )

    def _next_values(self, rollout: Rollout, value: Tensor) -> Tensor:
        """Take the next row's value, or where that row does not follow, the final observation's."""
        goes_on = ~rollout.terminated[rollout.final]
        obs = take_rows(rollout.final_obs, goes_on)
        bootstrapped = self._values(obs, rollout.final_hidden[goes_on])
        next_value = torch.roll(value, -1, dims=0)
        return next_value.masked_scatter_(rollout.final & ~rollout.terminated, bootstrapped)

    def _values(self, obs: Observations, hidden: Tensor) -> Tensor:
        return in_chunks(self._run_critic or self._critic, obs, hidden)

    def _critic(self, obs: Observations, hidden: Tensor) -> Tensor:
        model = self.model if self.target is None else self.target.network
        return self.model.units.critic_to_training(model.value(obs, hidden))
