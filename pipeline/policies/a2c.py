"""Advantage actor-critic (Mnih et al., 2016), with GAE."""

from dataclasses import dataclass

from torch import Tensor

from pipeline.config.schema import PolicyConfig
from pipeline.models.model import Model
from pipeline.policies.advantages import AdvantageEstimator
from pipeline.policies.policy import Policy
from pipeline.rl import losses
from pipeline.rl.data import Minibatch, Rollout, Stats, Targets
from pipeline.rl.moments import standardise
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Rate, Share, Weight


@dataclass(frozen=True)
class A2CConfig(PolicyConfig):
    gae_lambda: Share
    value_weight: Weight
    entropy_weight: Weight
    adv_norm: bool
    value_norm: bool
    target_critic_tau: Rate | None

    def estimator(self, model: Model, process_group: ProcessGroup) -> AdvantageEstimator:
        return AdvantageEstimator(
            model,
            process_group,
            discount=self.discount_factor,
            gae_lambda=self.gae_lambda,
            value_norm=self.value_norm,
            target_critic_tau=self.target_critic_tau,
        )


class A2C(Policy):
    config_class = A2CConfig
    config: A2CConfig

    def __init__(self, config: A2CConfig, model: Model, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.estimator = config.estimator(model, process_group)

    def targets(self, rollout: Rollout) -> Targets:
        return self.estimator(rollout)

    def loss(self, batch: Minibatch) -> tuple[Tensor, Stats]:
        config = self.config
        distribution, value = self.model(batch)
        advantage = batch.advantage
        if config.adv_norm:
            advantage = standardise(advantage, self.process_group)
        log_prob = distribution.log_prob(batch.action)

        policy_loss = -(log_prob * advantage).mean()
        value_loss = losses.squared_error(value, batch.returns)
        entropy = distribution.entropy().mean()
        loss = policy_loss + config.value_weight * value_loss - config.entropy_weight * entropy
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": losses.approx_kl(log_prob - batch.log_prob),
        }
