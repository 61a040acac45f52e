"""What an algorithm provides: its keys, its model, its targets, and a loss for each group."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from pipeline.config.schema import Config, PolicyConfig
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.model import Model
from pipeline.policies.groups import ParameterGroup
from pipeline.rl.data import Rollout, Stats, Transitions
from pipeline.spaces.layout import Layout
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count


class Policy(nn.Module, ABC):
    """A module, so that its own parameters are trained and its buffers are checkpointed."""

    config_class: ClassVar[type[PolicyConfig]] = PolicyConfig
    model_class: ClassVar[type[Model]] = ActorCritic
    collector_types: ClassVar[tuple[str, ...]] = ("sample", "episode")
    learner_types: ClassVar[tuple[str, ...]] = ("epochs",)
    exploration_type: ClassVar[str] = "sampling"  # one of those in collectors/exploration.py
    recompute_adv = False  # whether to call `targets` before every epoch, not only the first
    needs_next_obs = False  # whether a minibatch carries `next_obs`

    def __init__(self, config: PolicyConfig, model: Model, process_group: ProcessGroup) -> None:
        super().__init__()
        self.config = config
        self.model = model
        self.process_group = process_group

    @classmethod
    def check_config(cls, config: Config) -> None:
        """Raise ConfigError if other sections ask for what this algorithm cannot do."""

    @classmethod
    def unsupported_keys(cls) -> list[str]:
        """Name the `policy` keys that this class must not inherit from its parent's tuned file."""
        return []

    @classmethod
    def check_env(cls, layout: Layout) -> None:
        """Raise ConfigError if a new run should not start on this env."""

    def parameter_groups(self) -> dict[str, ParameterGroup]:
        """Divide the trained parameters among losses. By default, `loss` trains them all."""
        return {"all": ParameterGroup(self.parameters(), self.loss)}

    @abstractmethod
    def targets(self, rollout: Any) -> Any:
        """Return the `Targets` of a `Rollout`. It is called without gradients."""

    def extras(self, rollout: Rollout) -> dict[str, Tensor]:
        """Return (T, N, ...) tensors for `batch.extras`. It is called after each `targets`."""
        return {}

    def loss(self, batch: Any) -> tuple[Tensor, Stats]:
        """Return a `Minibatch`'s loss, and scalars to log. `target_kl` reads `approx_kl`."""
        raise ConfigError(f"{type(self).__name__} needs a loss(batch), or parameter_groups().")

    def before_update(self, env_steps: int) -> None:
        """Called once for each rollout, before learning from it, `env_steps` into the run."""

    def after_step(self) -> None:
        """Called after each step of the optimisers."""


@dataclass(frozen=True)
class OffPolicyConfig(PolicyConfig):
    nstep: Count


class OffPolicy(Policy):
    """Learns from `Transitions`, sampled from a replay buffer.

    For prioritised replay, a loss also returns each sample's `td_error` among its scalars.
    """

    config_class: ClassVar[type[PolicyConfig]] = OffPolicyConfig
    collector_types = ("sample",)
    learner_types = ("replay",)
    config: OffPolicyConfig

    @classmethod
    def check_config(cls, config: Config) -> None:
        refusal = f"policy={config.policy.type} does not work with"
        if config.model.recurrent:
            raise ConfigError(f"{refusal} model={config.model.type}.")
        if config.runner.several_learners:
            raise ConfigError(f"{refusal} runner={config.runner.type}.")
        if config.reward_model.gives_bonus:  # old samples would keep an old bonus
            raise ConfigError(
                f"{refusal} reward_model={config.reward_model.type}, which is for on-policy "
                "algorithms such as policy=ppo."
            )
        if config.env.norm_reward:  # old samples would keep an old scale
            raise ConfigError(f"{refusal} env.norm_reward=true.")

    @abstractmethod
    def targets(self, batch: Transitions) -> Tensor:
        """Return what the losses get as `batch.target`. It is called without gradients."""
