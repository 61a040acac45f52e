"""The base of every model: the networks that are saved as an agent."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from pipeline.config.parts import part_class
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.actor import Actor, mask_of
from pipeline.models.architecture import Architecture
from pipeline.models.critics import ValueCritic
from pipeline.models.distributions import Distribution
from pipeline.models.heads import Head
from pipeline.models.normaliser import ObservationNormaliser
from pipeline.rewards.units import Units
from pipeline.rl.data import Batch, Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.selection import select_keys


class Model(nn.Module):
    """An actor. A subclass adds the critics that its algorithm needs."""

    has_probabilities: ClassVar[bool] = True  # or else the actor scores actions, and cannot sample

    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__()
        self.config = config
        self.layout = layout
        self.units = Units()
        self.value_layout: Layout | None = None  # the keys that `value` reads, if it exists
        self.critic_hidden_size = 0  # of a critic with an RNN of its own
        architecture_class = part_class("model", config.model)
        actor_layout = select_keys(layout, config.model.actor_keys, "model.actor_keys")
        architecture_class.check(config, actor_layout)
        architecture = architecture_class(config.model, actor_layout)
        normaliser = ObservationNormaliser(config.env, config.model, layout)
        self.actor = Actor(architecture, normaliser, self.build_head)
        self.actor.distribution = self.distribution

    @classmethod
    def check_env(cls, config: Config, layout: Layout) -> None:
        """Raise ConfigError if a new run should not start on this env. A stored one still opens."""

    @property
    def device(self) -> torch.device:
        return self.units.reward.device

    def build_head(self, architecture: Architecture, input_size: int) -> Head:
        """Build the actor's last layer."""
        return architecture.action_head(input_size)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        """Turn the head's outputs into a distribution, for acting and for learning alike."""
        return self.actor.head.distribution(outputs, mask)

    def critic_layout(self) -> Layout:
        """Return the layout of the keys that the critics read."""
        return select_keys(self.layout, self.config.model.critic_keys, "model.critic_keys")

    def critic_architecture(self, layout: Layout) -> Architecture:
        """Return the pieces of a critic that reads this layout, with the critics' own sizes."""
        config = self.config.model
        if config.critic_encoder_hidden_size_list is not None:
            sizes = config.critic_encoder_hidden_size_list
            config = replace(config, encoder_hidden_size_list=sizes)
        return part_class("model", config)(config, layout)

    def build_value_critic(self, layout: Layout) -> ValueCritic:
        """Build a critic of states, on the actor's features if the config and its keys allow."""
        config = self.config.model
        architecture = self.critic_architecture(layout)
        has_same_keys = layout.keys == self.actor.layout.keys
        has_same_sizes = config.critic_encoder_hidden_size_list is None
        if config.share_encoder and has_same_keys and has_same_sizes:
            return ValueCritic(architecture, shared_features=self.actor.backbone.output_size)
        return ValueCritic(architecture)

    def refuse_critic_settings(self, reason: str) -> None:
        """For a model without a critic. `reason` names the setting that leaves it out."""
        for name in ("critic_keys", "critic_encoder_hidden_size_list"):
            if getattr(self.config.model, name) is not None:
                raise ConfigError(f"With {reason} there is no critic, so set model.{name}=null.")

    def forward(self, batch: Batch) -> tuple[Distribution, Tensor | None]:
        """Return the action distribution of each row, and its value if states have a critic."""
        features = self.actor.backbone(batch)
        return self.actor.read_features(features, mask_of(batch)), None

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        """Return (B,) values in the critic's units, if there is a `value_layout`.

        `hidden` is the actor's hidden state, and then `critic_hidden_size` columns of the critic's.
        """
        raise NotImplementedError

    def next_critic_hidden(self, obs: Observations, critic_hidden: Tensor) -> Tensor:
        """Advance the critic's own hidden state by one step."""
        return critic_hidden

    def snapshot(self) -> dict[str, Tensor]:
        """Copy the weights and statistics to the CPU, where further training leaves them alone."""
        return {key: value.to("cpu", copy=True) for key, value in self.state_dict().items()}
