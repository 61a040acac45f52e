"""What an algorithm provides: its keys, the parts that it needs, its targets and its loss."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from pipeline.config.schema import Config, PolicyConfig
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.rl.data import Transitions
from pipeline.spaces.layout import Layout
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count

Stats = dict[str, Tensor]


class Policy(nn.Module, ABC):
    """A module, so that its own parameters are trained and its buffers are checkpointed."""

    config_class: ClassVar[type[PolicyConfig]] = PolicyConfig
    model_class: ClassVar[type[ActorCritic]] = ActorCritic
    collector_types: ClassVar[tuple[str, ...]] = ("sample", "episode")
    learner_types: ClassVar[tuple[str, ...]] = ("epochs",)
    exploration_type: ClassVar[str] = "sampling"  # one of those in collectors/exploration.py
    recompute_adv = False  # whether to call `targets` before every epoch, not only the first

    def __init__(self, config: Any, model: ActorCritic, team: ProcessGroup) -> None:
        super().__init__()
        self.config, self.model, self.team = config, model, team

    @classmethod
    def check_config(cls, config: Config) -> None:
        """Raise ConfigError if other sections ask for what this algorithm cannot do."""

    @classmethod
    def check_env(cls, layout: Layout) -> None:
        """Raise ConfigError if a new run should not start on this env."""

    @abstractmethod
    def targets(self, rollout: Any) -> Any:
        """From a `Rollout` to its `Targets`. Called without gradients."""

    @abstractmethod
    def loss(self, batch: Any) -> tuple[Tensor, Stats]:
        """A `Minibatch`'s loss, and scalars to log. `learner.target_kl` reads `approx_kl`."""

    def before_update(self, env_steps: int) -> None:
        """Called once for each rollout, before learning from it, `env_steps` into the run."""

    def after_step(self) -> None:
        """Called after each step of the optimiser."""


@dataclass(frozen=True)
class OffPolicyConfig(PolicyConfig):
    nstep: Count


class OffPolicy(Policy):
    """Learns from samples of a replay buffer."""

    config_class: ClassVar[type[PolicyConfig]] = OffPolicyConfig
    collector_types = ("sample",)
    learner_types = ("replay",)

    @classmethod
    def check_config(cls, config: Config) -> None:
        unsupported = {
            f"model={config.model.type}": config.model.recurrent,
            f"runner={config.runner.type}": config.runner.several_learners,
            "env.norm_reward=true": config.env.norm_reward,  # old samples would keep an old scale
        }
        for setting in filter(unsupported.get, unsupported):
            raise ConfigError(f"policy={config.policy.type} does not work with {setting}.")

    @abstractmethod
    def targets(self, batch: Transitions) -> Tensor:
        """Called without gradients. `loss` gets the result as `batch.target`."""

    @abstractmethod
    def loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """The loss, and scalars to log. Prioritised replay reads each sample's `td_error`."""
