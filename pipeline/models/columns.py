"""`model=columns`: the same weights for each column of a table, however many and in any order.

The observation has one 2-D Box, with a row for the whole table and then a row for each column.
Rows of zeros are padding. The action is an operator, and then one of those rows.
"""

import torch
from torch import Tensor, nn

from pipeline.config.schema import Config, ModelConfig
from pipeline.errors import ConfigError
from pipeline.models.architecture import Architecture
from pipeline.models.distributions import Distribution, Joint
from pipeline.models.heads import Head, part_distribution
from pipeline.models.layers import MLP, Features
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout

_LOWEST = -1e9


class ColumnArchitecture(Architecture):
    @classmethod
    def check(cls, config: Config, layout: Layout) -> None:
        if config.env.norm_obs:
            raise ConfigError(
                "model=columns knows padding by its zeros, so set env.norm_obs=false."
            )
        if config.model.encoder is not None:
            raise ConfigError("model=columns has its own encoder, so set model.encoder=null.")
        others = [f for f in layout.fields if f.kind != "vector" or len(f.space.shape) != 1]
        rows = [field.space.shape[0] if field.kind == "window" else 0 for field in others]
        columns = [part.options for part in layout.parts if part.parent is not None]
        if len(layout.parts) != 2 or len(rows) != 1 or rows != columns:
            raise ConfigError(
                "model=columns needs one 2-D Box beside any flat ones, and an action of two "
                "choices, of which one depends on the other and picks a row of that Box. The env "
                f"gives {layout.observation_space} and takes {layout.codec.space}."
            )

    def encoder(self, layer_norm: bool) -> Features:
        return ColumnEncoder(self.config, self.layout, layer_norm)

    def action_head(self, input_size: int) -> Head:
        return ColumnHead(self.layout, input_size)

    def layers_before_critic(self) -> list[nn.Module]:
        return [TableRow()]


class ColumnEncoder(Features):
    """Gives (B, rows, features): each row read alone, and then beside a summary of them all."""

    def __init__(self, config: ModelConfig, layout: Layout, layer_norm: bool = False) -> None:
        super().__init__()
        rows = next((field for field in layout.fields if field.kind == "window"), None)
        if rows is None:  # the actor's keys have been checked
            raise ConfigError("model=columns needs its 2-D Box among model.critic_keys.")
        self._key = rows.key
        context = [field for field in layout.fields if field is not rows]
        self._context_keys = [field.key for field in context]
        size = rows.space.shape[1] + sum(field.space.shape[0] for field in context)
        self.alone = MLP(size, config.encoder_hidden_size_list, config.activation, layer_norm)
        self.output_size = self.alone.output_size
        self.summary = MLP(2 * self.output_size, [self.output_size], config.activation)

    def forward(self, obs: Observations) -> Tensor:
        rows = obs[self._key]
        context = [
            obs[key].unsqueeze(1).expand(-1, rows.shape[1], -1) for key in self._context_keys
        ]
        features = self.alone(torch.cat([rows, *context], dim=2))
        present = (rows != 0).any(2, keepdim=True)
        mean = (features * present).sum(1) / present.sum(1).clamp(min=1)
        peak = torch.where(present, features, mean.unsqueeze(1)).amax(1)
        return features + self.summary(torch.cat([mean, peak], dim=1)).unsqueeze(1)


class ColumnHead(Head):
    """Each row scores every operator. An operator's logit is that of its best valid row."""

    def __init__(self, layout: Layout, input_size: int) -> None:
        column = next(part for part in layout.parts if part.parent is not None)
        assert column.rows is not None
        super().__init__(input_size, column.rows)
        self._parts = layout.parts
        self._column = column

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features).transpose(1, 2).flatten(1)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        assert mask is not None
        column = self._column
        valid = mask[:, column.mask_entries]
        best = torch.where(valid, outputs, _LOWEST).unflatten(1, (-1, column.shape[-1])).amax(2)
        no_sigma = outputs.new_empty(0)
        members = [
            part_distribution(part, outputs if part is column else best, no_sigma, mask)
            for part in self._parts
        ]
        return Joint(self._parts, members)


class TableRow(nn.Module):
    """The critic reads only the row that stands for the whole table."""

    def forward(self, features: Tensor) -> Tensor:
        return features[:, 0]
