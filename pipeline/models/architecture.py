"""`model=mlp`, `auto` and `cnn`: the pieces from which the actor-critic is put together."""

from typing import Any

from torch import nn

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.action_head import ActionHead
from pipeline.models.encoders import Encoder
from pipeline.models.normaliser import reads_as_image
from pipeline.spaces.layout import Layout


class Architecture:
    """Another option of `model=` overrides some pieces, and refuses spaces that it cannot take."""

    def __init__(self, config: Config, layout: Layout) -> None:
        self.config, self.layout = config.model, layout

    def encoder(self, layer_norm: bool) -> Any:
        """A module from observations to `output_size` features."""
        return Encoder(self.config, self.layout, layer_norm)

    def rnn(self, input_size: int) -> Any:
        return None

    def action_head(self, input_size: int) -> Any:
        return ActionHead(self.config, self.layout.parts, input_size)

    def layers_before_critic(self) -> list[nn.Module]:
        return []


class ImageArchitecture(Architecture):
    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__(config, layout)
        if not any(reads_as_image(config.model, field) for field in layout.fields):
            raise ConfigError(
                "model=cnn needs a uint8 image, or with model.norm_images a grid of booleans, "
                f"but the env gives {layout.observation_space}."
            )
