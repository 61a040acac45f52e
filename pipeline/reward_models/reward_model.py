"""What a reward model provides: a bonus for each step, and perhaps a loss to learn it by."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from pipeline.config.schema import LearntRewardModelConfig, NoRewardModelConfig, RewardModelConfig
from pipeline.models.model import Model
from pipeline.rl.data import Rollout
from pipeline.system.process_group import ProcessGroup


class RewardModel(nn.Module, ABC):
    """A module, so that its parameters and buffers are checkpointed."""

    config_class: ClassVar[type[RewardModelConfig]] = RewardModelConfig

    def __init__(
        self, config: RewardModelConfig, model: Model, process_group: ProcessGroup
    ) -> None:
        """`model` is the agent's, with the env's `layout`."""
        super().__init__()
        self.config = config
        self.layout = model.layout
        self.process_group = process_group

    @abstractmethod
    def estimate(self, rollout: Rollout) -> Tensor:
        """Return each step's (T, N) bonus, in the units of `rollout.reward`: training rewards.

        It is called once for each rollout, without gradients.
        """


class LearntRewardModel(RewardModel):
    """After each `estimate`, the learner trains its parameters on minibatches of `samples`."""

    config_class: ClassVar[type[RewardModelConfig]] = LearntRewardModelConfig
    config: LearntRewardModelConfig

    @abstractmethod
    def samples(self, rollout: Rollout) -> dict[str, Tensor]:
        """Return the (T, N, ...) tensors to learn from. It is called without gradients."""

    @abstractmethod
    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the loss on some valid rows of the samples."""


class NoRewardModel(RewardModel):
    config_class = NoRewardModelConfig

    def estimate(self, rollout: Rollout) -> Tensor:
        return torch.zeros_like(rollout.reward)
