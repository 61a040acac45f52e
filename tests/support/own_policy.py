"""A user's algorithm that follows the released manual. A stored run depends on its modules."""

from dataclasses import dataclass

import torch
from torch import nn

from pipeline.policies import A2C, A2CConfig


@dataclass(frozen=True)
class PenaltyConfig(A2CConfig):
    kl_weight: float
    warm_up: int = 64


class Penalty(A2C):
    config_class = PenaltyConfig
    recompute_adv = True

    def __init__(self, config, model, ranks):
        super().__init__(config, model, ranks)
        self.rank_count = ranks.size
        # Names that Paceline's own modules have had, which a key map must leave alone.
        self.tower, self.backbone = nn.Linear(1, 1), nn.Linear(1, 1)
        self.register_buffer("memory", torch.zeros(()))

    def before_update(self, env_steps):
        self.kl_weight = self.config.kl_weight * min(1, env_steps / self.config.warm_up)

    def loss(self, batch):
        distribution, value = self.model(batch)
        log_ratio = distribution.log_prob(batch.action) - batch.log_prob
        kl = (log_ratio.expm1() - log_ratio).mean()
        own = self.backbone(self.tower(batch.value[:, None]))[:, 0]
        errors = (value - batch.returns).square() + (own - batch.returns).square()
        loss = -(log_ratio.exp() * batch.advantage).mean() + self.kl_weight * kl + errors.mean()
        return loss, {"approx_kl": kl, "steps": self.memory.clone(), "ranks": self.rank_count}

    def after_step(self):
        super().after_step()
        self.memory += 1
