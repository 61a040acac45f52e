"""A user's networks behind some fixtures. Like them, they must never change."""

import copy

import torch
from torch import nn

from pipeline.policies import PPO, Policy


class Mixing(Policy.model_class):
    """A layer of its own lies between the head and the distribution."""

    def __init__(self, config, layout):
        super().__init__(config, layout)
        self.mixer = nn.Linear(2, 2)

    def distribution(self, outputs, mask):
        return super().distribution(outputs + self.mixer(outputs), mask)


class Anchored(PPO):
    """PPO, held near a slow copy of its whole model."""

    model_class = Mixing

    def __init__(self, config, model, ranks):
        super().__init__(config, model, ranks)
        self.target_model = copy.deepcopy(model).requires_grad_(False)
        self.tower = nn.Linear(1, 1)

    def loss(self, batch):
        loss, stats = super().loss(batch)
        ours = self.model(batch)[0].log_prob(batch.action)
        theirs = self.target_model(batch)[0].log_prob(batch.action)
        gap = (ours - theirs).square().mean()
        own_error = (self.tower(batch.value[:, None])[:, 0] - batch.returns).square().mean()
        return loss + gap + own_error, stats | {"gap": gap, "own_error": own_error}

    @torch.no_grad()
    def after_step(self):
        super().after_step()
        pairs = zip(self.target_model.parameters(), self.model.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, 0.1)


class Encoder(nn.Module):
    """Its layers have names that Paceline's own modules have had."""

    def __init__(self, observation_space):
        super().__init__()
        self.tower = nn.Linear(observation_space.shape[0], 4)
        self.head = nn.Linear(4, 4)

    def forward(self, obs):
        return self.head(self.tower(obs).tanh())
