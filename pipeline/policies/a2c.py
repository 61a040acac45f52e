"""Advantage actor-critic (Mnih et al., 2016), with GAE."""

from dataclasses import dataclass

from torch import Tensor

from pipeline.config.schema import PolicyConfig
from pipeline.models.actor_critic import ActorCritic
from pipeline.policies.advantages import AdvantageEstimator
from pipeline.policies.policy import Policy, Stats
from pipeline.rl import losses
from pipeline.rl.data import Minibatch, Rollout, Targets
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


class A2C(Policy):
    config_class = A2CConfig
    config: A2CConfig

    def __init__(self, config: A2CConfig, model: ActorCritic, team: ProcessGroup) -> None:
        super().__init__(config, model, team)
        self.estimator = AdvantageEstimator.from_config(config, model, team)

    def targets(self, rollout: Rollout) -> Targets:
        return self.estimator(rollout)

    def loss(self, batch: Minibatch) -> tuple[Tensor, Stats]:
        config = self.config
        distribution, value = self.model(batch)
        advantage = standardise(batch.advantage, self.team) if config.adv_norm else batch.advantage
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

    def after_step(self) -> None:
        self.estimator.update_target_critic()
