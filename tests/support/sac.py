"""A small SAC, which shows that a second off-policy algorithm needs nothing but its own files."""

import copy
from dataclasses import dataclass

import torch
from torch import nn

from pipeline.policies import OffPolicy, OffPolicyConfig

YAML = """\
# @package _global_
defaults:
  - override /learner: replay
policy: {type: tests.support.sac.SAC, discount_factor: 0.5, nstep: 1, tau: 0.1, alpha: 0.1}
"""


class Squashed:
    def __init__(self, normal):
        self.normal = normal

    def sample(self, generator):
        return self.normal.sample(generator).tanh()

    def mode(self):
        return self.normal.mode().tanh()

    def log_prob(self, action):
        action = action.clamp(-0.999, 0.999)
        return self.normal.log_prob(action.atanh()) - (1 - action.square()).log().sum(1)

    def rsample(self):
        mean = self.normal.mean
        return (mean + self.normal.log_sigma.exp() * torch.randn_like(mean)).tanh()


class Actor(OffPolicy.model_class):
    def distribution(self, outputs, mask):
        return Squashed(super().distribution(outputs, mask))


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    tau: float
    alpha: float

    has_critic = False


class SAC(OffPolicy):
    config_class, model_class = SACConfig, Actor

    def __init__(self, config, model, team):
        super().__init__(config, model, team)
        size = model.layout.observation_space.shape[0] + model.layout.codec.width
        self.critic = nn.Sequential(nn.Linear(size, 32), nn.ReLU(), nn.Linear(32, 1))
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def soft_value(self, obs):
        distribution, _ = self.model.act(obs, self.model.initial_hidden(0))
        action = distribution.rsample()
        value = self.target_critic(torch.cat([obs["observation"], action], 1))[:, 0]
        return value - self.config.alpha * distribution.log_prob(action)

    def targets(self, batch):
        future = self.soft_value(batch.next_obs) * ~batch.terminated
        return batch.rewards[:, 0] + self.config.discount_factor * future

    def loss(self, batch):
        value = self.critic(torch.cat([batch.obs["observation"], batch.action], 1))[:, 0]
        q_loss = (value - batch.target).square().mean()
        return q_loss - self.soft_value(batch.obs).mean(), {"q_loss": q_loss}

    @torch.no_grad()
    def after_step(self):
        pairs = zip(self.target_critic.parameters(), self.critic.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.config.tau)
