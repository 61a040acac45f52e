"""`model=mlp`, `auto` and `cnn`: the pieces from which actors and critics are put together."""

from typing import ClassVar

from torch import nn

from pipeline.config.schema import Config, ModelConfig
from pipeline.errors import ConfigError
from pipeline.models.encoders import Encoder
from pipeline.models.heads import ActionHead, Head
from pipeline.models.layers import Features
from pipeline.models.normaliser import reads_as_image
from pipeline.models.rnn import RNN
from pipeline.spaces.layout import Layout


class Architecture:
    """The pieces of one network, for the observation keys that it reads.

    Another option of `model=` overrides some pieces, and refuses what it cannot take.
    """

    config_class: ClassVar[type[ModelConfig]] = ModelConfig

    def __init__(self, config: ModelConfig, layout: Layout) -> None:
        self.config = config
        self.layout = layout

    @classmethod
    def check(cls, config: Config, layout: Layout) -> None:
        """Raise ConfigError if an actor of this kind cannot serve that run and layout."""

    def encoder(self, layer_norm: bool) -> Features:
        """Build a module from a dict of observations to `output_size` features."""
        return Encoder(self.config, self.layout, layer_norm)

    def rnn(self, input_size: int) -> RNN | None:
        return None

    def action_head(self, input_size: int) -> Head:
        return ActionHead(self.config, self.layout.parts, input_size)

    def layers_before_critic(self) -> list[nn.Module]:
        return []


class ImageArchitecture(Architecture):
    @classmethod
    def check(cls, config: Config, layout: Layout) -> None:
        if not any(reads_as_image(config.model, field) for field in layout.fields):
            raise ConfigError(
                "model=cnn needs a uint8 image, or with model.norm_images a grid of booleans, "
                f"but the env gives {layout.observation_space}."
            )
