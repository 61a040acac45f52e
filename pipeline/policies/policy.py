"""What the learner asks of an algorithm."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from pipeline.config.schema import PolicyConfig
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Minibatch, Rollout, Targets
from pipeline.system.process_group import Team

Stats = dict[str, Tensor]


class Policy(nn.Module, ABC):
    """A module, so that its own parameters are trained and its buffers are checkpointed."""

    config_class: ClassVar[type[PolicyConfig]] = PolicyConfig
    recompute_adv = False  # whether to call `targets` before every epoch, not only the first

    def __init__(self, config: Any, model: ActorCritic, team: Team) -> None:
        super().__init__()
        self.config, self.model, self.team = config, model, team

    @abstractmethod
    def targets(self, rollout: Rollout) -> Targets:
        """Called without gradients."""

    @abstractmethod
    def loss(self, batch: Minibatch) -> tuple[Tensor, Stats]:
        """The loss, and scalars to log. `learner.target_kl` reads the one named `approx_kl`."""

    def before_update(self, env_steps: int) -> None:
        """Called before the first `targets` of each rollout, `env_steps` into the run."""

    def after_step(self) -> None:
        """Called after each step of the optimiser."""
