"""Reward models as a user would write them."""

import torch

from pipeline.reward_models import LearntRewardModel, RewardModel


class Flat(RewardModel):
    def estimate(self, rollout):
        return torch.full_like(rollout.reward, 1000)


class Misshapen(RewardModel):
    def estimate(self, rollout):
        return rollout.reward.flatten()


class MeanAction(LearntRewardModel):
    def __init__(self, config, model, process_group):
        super().__init__(config, model, process_group)
        self.mean = torch.nn.Parameter(torch.tensor(-5.0))

    def estimate(self, rollout):
        return (rollout.action[..., 0] - self.mean).abs()

    def samples(self, rollout):
        return {"action": rollout.action}

    def loss(self, batch):
        return (batch["action"] - self.mean).square().mean()
