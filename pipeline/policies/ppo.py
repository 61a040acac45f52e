"""Proximal policy optimisation (Schulman et al., 2017)."""

from dataclasses import dataclass
from typing import Annotated

from torch import Tensor

from pipeline.models.model import Model
from pipeline.policies.a2c import A2CConfig
from pipeline.policies.policy import Policy
from pipeline.rl import losses
from pipeline.rl.data import Minibatch, Rollout, Stats, Targets
from pipeline.rl.moments import standardise
from pipeline.rl.schedules import ramped_discount
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count, Number, Rate, Share, rule


@dataclass(frozen=True)
class PPOConfig(A2CConfig):
    clip_ratio: Rate
    dual_clip: Annotated[Number, rule(lambda x: x > 1, "above 1")] | None
    decoupled_clip: bool
    value_clip: bool
    recompute_adv: bool
    discount_ramp_start: Share
    discount_ramp_env_steps: Count | None


class PPO(Policy):
    config_class = PPOConfig
    config: PPOConfig

    def __init__(self, config: PPOConfig, model: Model, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.recompute_adv = config.recompute_adv
        self.estimator = config.estimator(model, process_group)

    def before_update(self, env_steps: int) -> None:
        config = self.config
        if config.discount_ramp_env_steps is not None:
            progress = env_steps / config.discount_ramp_env_steps
            start = config.discount_ramp_start
            self.estimator.discount = ramped_discount(start, config.discount_factor, progress)

    def targets(self, rollout: Rollout) -> Targets:
        return self.estimator(rollout)

    def loss(self, batch: Minibatch) -> tuple[Tensor, Stats]:
        config = self.config
        distribution, value = self.model(batch)
        advantage = batch.advantage
        if config.adv_norm:
            advantage = standardise(advantage, self.process_group)

        old_log_prob = batch.log_prob
        if config.decoupled_clip and batch.start_log_prob is not None:  # Hilton et al., 2021
            old_log_prob = batch.start_log_prob
            advantage = advantage * losses.importance_weight(old_log_prob, batch.log_prob)

        log_ratio = distribution.log_prob(batch.action) - old_log_prob
        ratio = log_ratio.exp()
        policy_loss = losses.clipped_surrogate(
            ratio, advantage, config.clip_ratio, config.dual_clip
        )

        if config.value_clip:
            error = losses.clipped_squared_error(
                value, batch.value, batch.returns, config.clip_ratio
            )
        else:
            error = losses.squared_error(value, batch.returns)
        value_loss = 0.5 * error

        entropy = distribution.entropy().mean()
        loss = policy_loss + config.value_weight * value_loss - config.entropy_weight * entropy
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "approx_kl": losses.approx_kl(log_ratio),
            "clip_fraction": losses.clip_fraction(ratio, config.clip_ratio),
        }
