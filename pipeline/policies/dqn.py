"""Double DQN (van Hasselt et al., 2016), with n-step returns."""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from pipeline.models.q_network import QNetwork
from pipeline.policies.policy import OffPolicy, OffPolicyConfig, Stats
from pipeline.rl.data import Transitions
from pipeline.rl.returns import n_step_return
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count, Positive, Share


@dataclass(frozen=True)
class DQNConfig(OffPolicyConfig):
    dueling: bool
    target_update_freq: Count
    explore_share_end: Share
    explore_decay_env_steps: Count
    epsilon_max: Share
    epsilon_floor: Share
    # The config of a user's subclass may lack it.
    huber_delta: Positive | None = field(default=1.0, kw_only=True)

    @property
    def has_critic(self) -> bool:
        return self.dueling


class DQN(OffPolicy):
    config_class = DQNConfig
    model_class = QNetwork
    exploration_type = "epsilon_greedy"
    config: DQNConfig
    model: QNetwork

    def __init__(self, config: DQNConfig, model: QNetwork, team: ProcessGroup) -> None:
        super().__init__(config, model, team)
        self.target_model = copy.deepcopy(model).requires_grad_(False)
        self.steps = 0

    def targets(self, batch: Transitions) -> Tensor:
        """The network being trained picks the next action, and the target network values it."""
        best = self.model.act(batch.next_obs, self.model.initial_hidden(0))[0].mode()
        future = torch.where(batch.terminated, 0.0, self.target_model.q_value(batch.next_obs, best))
        return n_step_return(batch.rewards, batch.steps, future, self.config.discount_factor)

    def loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        value, target = self.model.q_value(batch.obs, batch.action), batch.target
        if (delta := self.config.huber_delta) is None:
            errors = 0.5 * (value - target).square()
        else:
            errors = nn.functional.huber_loss(value, target, reduction="none", delta=delta)
        loss = (batch.weight * errors).mean()
        return loss, {"q_loss": loss, "q_value": value.mean(), "td_error": value - target}

    def after_step(self) -> None:
        self.steps += 1
        if self.steps % self.config.target_update_freq == 0:
            self.target_model.load_state_dict(self.model.state_dict())

    def get_extra_state(self) -> int:
        return self.steps

    def set_extra_state(self, state: int) -> None:
        self.steps = state
