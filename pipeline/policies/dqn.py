"""Double DQN (van Hasselt et al., 2016), with n-step returns."""

import copy

import torch
from torch import Tensor, nn

from pipeline.config.schema import DQNConfig
from pipeline.models.q_network import QNetwork
from pipeline.policies.policy import Stats
from pipeline.rl.data import Transitions
from pipeline.rl.returns import n_step_return
from pipeline.system.process_group import Team


class DQN(nn.Module):
    def __init__(self, config: DQNConfig, model: QNetwork, team: Team) -> None:
        super().__init__()
        self.config, self.model, self.team = config, model, team
        self.target_model = copy.deepcopy(model).requires_grad_(False)
        self.steps = 0

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """The network being trained picks the next action, and the target network values it."""
        best = self.model.act(batch.next_obs, self.model.blank_memory(0))[0].mode()
        future = torch.where(batch.terminated, 0.0, self.target_model.q_value(batch.next_obs, best))
        return n_step_return(batch.rewards, batch.steps, future, self.config.discount_factor)

    def loss(self, batch: Transitions) -> tuple[Tensor, Stats, Tensor]:
        """Also gives each sample's error, for prioritised replay."""
        value, target = self.model.q_value(batch.obs, batch.action), self.targets(batch)
        loss = (batch.weight * nn.functional.huber_loss(value, target, reduction="none")).mean()
        return loss, {"q_loss": loss, "q_value": value.mean()}, (value.detach() - target).abs()

    def after_step(self) -> None:
        self.steps += 1
        if self.steps % self.config.target_update_freq == 0:
            self.target_model.load_state_dict(self.model.state_dict())

    def get_extra_state(self) -> int:
        return self.steps

    def set_extra_state(self, state: int) -> None:
        self.steps = state
