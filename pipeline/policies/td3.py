"""Twin delayed DDPG (Fujimoto et al., 2018), with n-step returns.

It uses public names only, so a copy of this file and of its YAML file is a start for your own.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline import PacelineError
from pipeline.models import Architecture, Gaussian, Head, TwinQModel
from pipeline.policies import (
    Config,
    Count,
    OffPolicy,
    OffPolicyConfig,
    ParameterGroup,
    Positive,
    ProcessGroup,
    Rate,
    Stats,
    TargetNetwork,
    Transitions,
    Weight,
    n_step_return,
)

_LARGEST_OUTPUT = 2.5  # its tanh is 0.987


@dataclass(frozen=True)
class TD3Config(OffPolicyConfig):
    target_theta: Rate
    actor_update_freq: Count
    actor_learning_rate_factor: Weight
    noise_sigma: Positive
    target_noise_sigma: Weight
    target_noise_clip: Weight


class NoisyHead(Head):
    """One action within ±1, which is the distribution's mode. Sampling adds noise to explore."""

    def __init__(self, input_size: int, action_size: int, noise_sigma: float) -> None:
        super().__init__(input_size, action_size)
        self._log_sigma = math.log(noise_sigma)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Gaussian:
        return Gaussian(outputs.tanh(), torch.full_like(outputs, self._log_sigma), mask)


class TD3Model(TwinQModel):
    def build_head(self, architecture: Architecture, input_size: int) -> Head:
        policy = self.config.policy
        assert isinstance(policy, TD3Config)
        return NoisyHead(input_size, self.layout.codec.width, policy.noise_sigma)


class TD3(OffPolicy):
    config_class = TD3Config
    model_class = TD3Model
    config: TD3Config
    model: TD3Model

    def __init__(self, config: TD3Config, model: TD3Model, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.target = TargetNetwork(model, config.target_theta, every=config.actor_update_freq)

    @classmethod
    def check_config(cls, config: Config) -> None:
        super().check_config(config)
        for name in ("sigma_type", "log_sigma_init"):
            if getattr(config.model, name) is not None:
                raise PacelineError(f"TD3 explores by policy.noise_sigma: set model.{name}=null.")

    def parameter_groups(self) -> dict[str, ParameterGroup]:
        return {
            "critic": ParameterGroup(self.model.critic.parameters(), self.critic_loss),
            "actor": ParameterGroup(
                self.model.actor.parameters(),
                self.actor_loss,
                every=self.config.actor_update_freq,
                learning_rate_factor=self.config.actor_learning_rate_factor,
            ),
        }

    def targets(self, batch: Transitions) -> Tensor:
        """Noise on the next action keeps the actor from exploiting a narrow peak of a critic."""
        config = self.config
        target = self.target.network
        action = target.actor(batch.next_obs).mode()
        noise = config.target_noise_sigma * torch.randn_like(action)
        noise = noise.clamp(-config.target_noise_clip, config.target_noise_clip)
        next_value = target.critic(batch.next_obs, (action + noise).clamp(-1, 1)).amin(0)
        future = torch.where(batch.terminated, 0.0, next_value)
        return n_step_return(batch.rewards, batch.steps, future, config.discount_factor)

    def critic_loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        played = batch.action.clamp(-1, 1)  # the replay has it as sampled
        q_values = self.model.critic(batch.obs, played)  # (2, B)
        errors = q_values - batch.target
        loss = 0.5 * (batch.weight * errors.square()).sum(0).mean()
        return loss, {"q_loss": loss, "q_value": q_values.mean(), "td_error": errors.abs().mean(0)}

    def actor_loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """The actor seeks a high value under the first critic.

        Far out, tanh passes no gradient, and an actor that has gone there never comes back. So
        outputs beyond `_LARGEST_OUTPUT` cost their squared excess.
        """
        actor = self.model.actor
        outputs, _ = actor.outputs(batch.obs, actor.initial_hidden(len(batch.action)))
        action = actor.distribution(outputs, None).mode()
        policy_loss = -self.model.critic(batch.obs, action)[0].mean()
        excess = (outputs.abs() - _LARGEST_OUTPUT).clamp(min=0)
        return policy_loss + excess.square().mean(), {"policy_loss": policy_loss}
