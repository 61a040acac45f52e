"""REINFORCE (Williams, 1992), with an optional learnt baseline."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.config.schema import PolicyConfig
from pipeline.models.model import Model
from pipeline.policies.advantages import AdvantageEstimator
from pipeline.policies.policy import Policy
from pipeline.rl import losses
from pipeline.rl.data import Minibatch, Rollout, Stats, Targets
from pipeline.rl.moments import standardise
from pipeline.rl.returns import discounted_sum
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Weight


@dataclass(frozen=True)
class PGConfig(PolicyConfig):
    entropy_weight: Weight
    baseline: bool
    adv_norm: bool

    @property
    def has_critic(self) -> bool:
        return self.baseline


class PG(Policy):
    config_class = PGConfig
    collector_types = ("episode",)
    config: PGConfig

    def __init__(self, config: PGConfig, model: Model, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        # At lambda 1, GAE is the Monte Carlo return less the baseline.
        self.estimator = AdvantageEstimator(
            model, process_group, config.discount_factor, gae_lambda=1, value_norm=True
        )

    def targets(self, rollout: Rollout) -> Targets:
        if self.config.baseline:
            return self.estimator(rollout)
        continues = rollout.valid & ~rollout.terminated & ~rollout.truncated
        decay = torch.where(continues, self.config.discount_factor, 0.0)
        returns = discounted_sum(rollout.reward, decay)
        return Targets(advantage=returns, returns=returns, value=torch.zeros_like(returns))

    def loss(self, batch: Minibatch) -> tuple[Tensor, Stats]:
        config = self.config
        distribution, value = self.model(batch)
        advantage = batch.advantage
        if config.adv_norm:
            advantage = standardise(advantage, self.process_group)
        log_prob = distribution.log_prob(batch.action)

        policy_loss = -(log_prob * advantage).mean()
        entropy = distribution.entropy().mean()
        loss = policy_loss - config.entropy_weight * entropy
        kl = losses.approx_kl(log_prob - batch.log_prob)
        stats = {"policy_loss": policy_loss, "entropy": entropy, "approx_kl": kl}
        if config.baseline:
            stats["value_loss"] = 0.5 * losses.squared_error(value, batch.returns)
            loss = loss + stats["value_loss"]
        return loss, stats
