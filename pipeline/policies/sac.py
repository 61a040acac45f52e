"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature and n-step returns."""

import math
from dataclasses import dataclass, field
from typing import Annotated, cast

import torch
from torch import Tensor, nn

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.architecture import Architecture
from pipeline.models.critics import CategoricalTwinQCritic, TwinQCritic
from pipeline.models.heads import Head, SquashedGaussianHead
from pipeline.models.twin_q_model import TwinQModel
from pipeline.policies.groups import ParameterGroup, TargetNetwork
from pipeline.policies.policy import OffPolicy, OffPolicyConfig
from pipeline.rl.atoms import lower_of_two, project
from pipeline.rl.data import Stats, Transitions
from pipeline.rl.returns import n_step_return
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count, Number, Positive, Rate, Whole, rule

AtomCount = Annotated[Whole, rule(lambda x: 2 <= x <= 1000, "between 2 and 1,000")]
_HEADROOM = 1.25  # the atoms reach this far beyond any target's mean, to hold its spread


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    target_theta: Rate  # the Polyak rate of the target critics, which the paper calls tau
    alpha: Positive  # the temperature at the start
    target_entropy_per_action: Number
    # A stored config may lack these two. Their defaults here are what such a run did.
    actor_update_freq: Count = field(default=1, kw_only=True)
    n_atom: AtomCount | None = field(default=None, kw_only=True)


class SACModel(TwinQModel):
    def build_head(self, architecture: Architecture, input_size: int) -> Head:
        return SquashedGaussianHead(architecture.config, architecture.layout, input_size)

    def build_critic(self, architecture: Architecture) -> TwinQCritic:
        policy = self.config.policy
        assert isinstance(policy, SACConfig)
        if policy.n_atom is None:
            return TwinQCritic(architecture)
        return CategoricalTwinQCritic(architecture, policy.n_atom)


class SAC(OffPolicy):
    config_class = SACConfig
    model_class = SACModel
    config: SACConfig
    model: SACModel

    def __init__(self, config: SACConfig, model: SACModel, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.target_critic = TargetNetwork(model.critic, tau=config.target_theta)
        # The temperature, alpha, is the price of entropy. Its log is learnt, so it stays positive.
        self.log_alpha = nn.Parameter(torch.tensor(math.log(config.alpha)))
        action_size = model.layout.codec.width
        self._target_entropy = config.target_entropy_per_action * action_size

    @classmethod
    def check_config(cls, config: Config) -> None:
        super().check_config(config)
        if config.model.sigma_type != "conditioned":
            raise ConfigError("policy=sac needs model.sigma_type=conditioned.")
        assert isinstance(config.policy, SACConfig)
        if config.policy.n_atom is not None and cls.unsupported_keys():
            raise ConfigError(
                f"{cls.__name__} has its own targets, critic_loss, parameter_groups or model, "
                "which need critics of one value each: set policy.n_atom=null."
            )

    @classmethod
    def unsupported_keys(cls) -> list[str]:
        names = "targets", "critic_loss", "parameter_groups", "model_class"
        has_own_critics = any(getattr(cls, name) is not getattr(SAC, name) for name in names)
        return ["n_atom"] if has_own_critics else []

    def parameter_groups(self) -> dict[str, ParameterGroup]:
        actor_and_alpha = [*self.model.actor.parameters(), self.log_alpha]
        return {
            "critic": ParameterGroup(self.model.critic.parameters(), self.critic_loss),
            "actor": ParameterGroup(
                actor_and_alpha, self.actor_loss, every=self.config.actor_update_freq
            ),
        }

    def targets(self, batch: Transitions) -> Tensor:
        """Return the n-step return, bootstrapped with min(Q₁, Q₂) - alpha · log π."""
        action, log_prob = self.model.actor(batch.next_obs).sample_with_log_prob()
        if self.config.n_atom is not None:
            return self._categorical_targets(batch, action, log_prob)
        q_value = self.target_critic(batch.next_obs, action).amin(0)
        soft_value = q_value - self.log_alpha.exp() * log_prob
        future = torch.where(batch.terminated, 0.0, soft_value)
        return n_step_return(batch.rewards, batch.steps, future, self.config.discount_factor)

    def critic_loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """Regress both critics on the target. `weight` and `td_error` serve prioritised replay."""
        if self.config.n_atom is not None:
            return self._categorical_loss(batch)
        q_values = self.model.critic(batch.obs, batch.action)  # (2, B)
        errors = q_values - batch.target
        loss = 0.5 * (batch.weight * errors.square()).sum(0).mean()
        return loss, {"q_loss": loss, "q_value": q_values.mean(), "td_error": errors.abs().mean(0)}

    def actor_loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """The actor seeks a high soft value. Alpha falls while the entropy is above its target."""
        action, log_prob = self.model.actor(batch.obs).sample_with_log_prob()
        q_value = self.model.critic(batch.obs, action).amin(0)
        alpha = self.log_alpha.detach().exp()
        policy_loss = (alpha * log_prob - q_value).mean()

        entropy = -log_prob.detach().mean()
        alpha_loss = self.log_alpha * (entropy - self._target_entropy)
        stats = {"policy_loss": policy_loss, "entropy": entropy, "alpha": alpha}
        return policy_loss + alpha_loss, stats

    def _categorical_targets(self, batch: Transitions, action: Tensor, log_prob: Tensor) -> Tensor:
        """Apply that backup to each atom of the lower critic. Return (B, atoms) probabilities.

        The online critic's atoms first widen to hold the mean of every target.
        """
        critic = cast(CategoricalTwinQCritic, self.model.critic)
        target = cast(CategoricalTwinQCritic, self.target_critic.network)
        discount = self.config.discount_factor
        bonus = torch.where(batch.terminated, 0.0, -self.log_alpha.exp() * log_prob)
        gains = n_step_return(batch.rewards, batch.steps, bonus, discount)
        discounts = torch.where(batch.terminated, 0.0, discount**batch.steps)

        twins = target.logits(batch.next_obs, action).softmax(2)
        probabilities = lower_of_two(twins, target.atoms)
        returns = gains[:, None] + discounts[:, None] * target.atoms
        critic.widen(_HEADROOM * (probabilities * returns).sum(1))
        return project(returns, probabilities, critic.atoms)

    def _categorical_loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """Fit both critics to the target's probabilities, by their cross-entropy."""
        critic = cast(CategoricalTwinQCritic, self.model.critic)
        assert batch.target is not None
        log_probs = critic.logits(batch.obs, batch.action).log_softmax(2)  # (2, B, atoms)
        cross_entropy = -(batch.target * log_probs).sum(2)
        loss = (batch.weight * cross_entropy).sum(0).mean()

        q_values = (log_probs.detach().exp() * critic.atoms).sum(2)
        errors = q_values - (batch.target * critic.atoms).sum(1)
        return loss, {"q_loss": loss, "q_value": q_values.mean(), "td_error": errors.abs().mean(0)}
