"""The three units of reward: the env's own, that of training, and that of a critic's output."""

import torch
from torch import Tensor, nn

from pipeline.rl.moments import RunningMoments


class ReturnMoments(RunningMoments):
    """The moments of a critic's targets, in training rewards. They set the critic's unit."""


class Units(nn.Module):
    """A model keeps these with its weights, which mean nothing without them."""

    reward: Tensor  # one training reward, in the env's rewards
    value: Tensor  # one unit of the critic's output, in training rewards

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("reward", torch.ones(()))
        self.register_buffer("value", torch.ones(()))

    def env_to_training(self, rewards: Tensor) -> Tensor:
        return rewards / self.reward

    def training_to_critic(self, returns: Tensor) -> Tensor:
        return returns / self.value

    def critic_to_training(self, values: Tensor) -> Tensor:
        return values * self.value

    def critic_to_env(self, values: Tensor) -> Tensor:
        return values * self.value * self.reward

    def set_reward(self, unit: Tensor | float) -> None:
        self.reward.fill_(unit)

    def fit_value(self, returns: ReturnMoments) -> None:
        """Let the critic predict returns over their standard deviation."""
        self.value.fill_(returns.divisor())
