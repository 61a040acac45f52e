"""Double DQN (van Hasselt et al., 2016), with n-step returns."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.q_network import QNetwork
from pipeline.policies.groups import TargetNetwork
from pipeline.policies.policy import OffPolicy, OffPolicyConfig
from pipeline.rl.data import Stats, Transitions
from pipeline.rl.returns import n_step_return
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count, Positive, Share


@dataclass(frozen=True)
class DQNConfig(OffPolicyConfig):
    dueling: bool
    target_update_freq: Count
    huber_delta: Positive | None
    explore_share_end: Share
    explore_decay_env_steps: Count
    epsilon_max: Share
    epsilon_floor: Share

    @property
    def has_critic(self) -> bool:
        return self.dueling


class DQN(OffPolicy):
    config_class = DQNConfig
    model_class = QNetwork
    exploration_type = "epsilon_greedy"
    config: DQNConfig
    model: QNetwork

    def __init__(self, config: DQNConfig, model: QNetwork, process_group: ProcessGroup) -> None:
        super().__init__(config, model, process_group)
        self.target = TargetNetwork(model, every=config.target_update_freq)

    @classmethod
    def check_config(cls, config: Config) -> None:
        super().check_config(config)
        for name in ("sigma_type", "log_sigma_init"):
            if getattr(config.model, name) is not None:
                raise ConfigError(f"DQN has no continuous actions, so set model.{name}=null.")

    def targets(self, batch: Transitions) -> Tensor:
        """The network being trained picks the next action, and the target network values it."""
        best_action = self.model.actor(batch.next_obs).mode()
        next_value = self.target.network.q_value(batch.next_obs, best_action)
        future = torch.where(batch.terminated, 0.0, next_value)
        return n_step_return(batch.rewards, batch.steps, future, self.config.discount_factor)

    def loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        value = self.model.q_value(batch.obs, batch.action)
        delta = self.config.huber_delta
        if delta is None:
            errors = 0.5 * (value - batch.target).square()
        else:
            errors = functional.huber_loss(value, batch.target, reduction="none", delta=delta)
        loss = (batch.weight * errors).mean()
        return loss, {"q_loss": loss, "q_value": value.mean(), "td_error": value - batch.target}
