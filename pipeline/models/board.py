"""`model=board`: the same weights for each cell of a board, so that a pattern is learnt once.

An action picks a cell, counted row by row, or a column.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config.schema import BoardModelConfig, Config
from pipeline.errors import ConfigError
from pipeline.models.architecture import Architecture
from pipeline.models.distributions import Distribution
from pipeline.models.encoders import Flatten, OneHot
from pipeline.models.heads import Head, part_distribution
from pipeline.models.layers import MLP, Features
from pipeline.rl.data import Observations
from pipeline.spaces.game import STATE_KEY
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Field

_REACH = 3  # a cell sees this many cells each way, which holds any line of four through it


class Reading(NamedTuple):
    """What the axes of a board stand for."""

    rows: int
    columns: int
    planes: int
    planes_at: str


class BoardArchitecture(Architecture):
    config_class = BoardModelConfig
    config: BoardModelConfig

    @classmethod
    def check(cls, config: Config, layout: Layout) -> None:
        if config.env.norm_obs:
            raise ConfigError(
                "model=board knows an empty cell by its zeros, so set env.norm_obs=false."
            )
        if config.model.encoder is not None:
            raise ConfigError("model=board has its own encoder, so set model.encoder=null.")

    def encoder(self, layer_norm: bool) -> Features:
        return BoardEncoder(self.config, self.layout, layer_norm)

    def action_head(self, input_size: int) -> Head:
        return PlaceHead(self.layout, input_size)

    def layers_before_critic(self) -> list[nn.Module]:
        return [StrongestPlace()]


class BoardEncoder(Features):
    """Gives (B, places, features). A column has the largest features of its cells."""

    def __init__(self, config: BoardModelConfig, layout: Layout, layer_norm: bool = False) -> None:
        super().__init__()
        board = _find_board(layout)
        self._key = board.key
        self._reading = _fitting_reading(board.space.shape, layout, config.planes)
        rows, columns, planes, _ = self._reading
        self._picks_column = layout.parts[0].options == columns
        self._reach = min(_REACH, max(rows, columns) - 1)

        others = [field for field in layout.fields if field is not board]
        self._other_keys = [field.key for field in others]
        self.readers = nn.ModuleList(
            OneHot(field) if field.kind == "category" else Flatten() for field in others
        )
        size = (2 * self._reach + 1) ** 2 * (planes + 1) + sum(map(_width, others))
        self.mlp = MLP(size, config.encoder_hidden_size_list, config.activation, layer_norm)
        self.output_size = self.mlp.output_size

    def forward(self, obs: Observations) -> Tensor:
        boards = obs[self._key].float()
        if boards.ndim == 3:
            boards = boards.unsqueeze(3)
        elif self._reading.planes_at == "first":
            boards = boards.movedim(1, 3)
        inputs = [surroundings(boards, self._reach)]
        for key, reader in zip(self._other_keys, self.readers, strict=True):
            values = reader(obs[key]).float()
            inputs.append(values[:, None, None].expand(-1, *inputs[0].shape[1:3], -1))
        features = self.mlp(torch.cat(inputs, dim=3))
        return features.amax(1) if self._picks_column else features.flatten(1, 2)


class PlaceHead(Head):
    """Each place gives its own logit."""

    def __init__(self, layout: Layout, input_size: int) -> None:
        super().__init__(input_size, 1)
        self._part = layout.parts[0]

    def forward(self, features: Tensor) -> Tensor:
        return self.output(features).squeeze(2)

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        return part_distribution(self._part, outputs, outputs.new_empty(0), mask)


class StrongestPlace(nn.Module):
    """A threat anywhere decides a position, so the critic reads each feature's largest value."""

    def forward(self, features: Tensor) -> Tensor:
        return features.amax(1)


def surroundings(boards: Tensor, reach: int) -> Tensor:
    """For each cell of (B, rows, columns, planes) boards, list the square of cells around it.

    One more plane marks the empty cells, so that they differ from the zeros beyond the edge.
    """
    empty = (boards.abs().sum(3, keepdim=True) == 0).float()
    padded = functional.pad(torch.cat([boards, empty], dim=3), (0, 0, *[reach] * 4))
    side = 2 * reach + 1
    squares = padded.unfold(1, side, 1).unfold(2, side, 1)
    return squares.movedim(3, -1).flatten(3)


def _find_board(layout: Layout) -> Field:
    own = [field for field in layout.fields if not field.key.startswith(STATE_KEY)]
    grids = [field for field in own if len(field.space.shape) in (2, 3)]
    if len(grids) != 1:
        raise ConfigError(
            "model=board needs one array of rows and columns, with or without planes, beside any "
            f"flat ones, but a network is given {layout.observation_space}. Choose one with "
            "model.actor_keys and model.critic_keys, or use model=auto."
        )
    return grids[0]


def _fitting_reading(shape: tuple[int, ...], layout: Layout, planes_at: str | None) -> Reading:
    """Return the one way to read the axes that gives an action for each cell or each column."""
    if len(shape) == 2:
        readings = [Reading(shape[0], shape[1], 1, "last")]
    else:
        planes_last = Reading(shape[0], shape[1], shape[2], "last")
        planes_first = Reading(shape[1], shape[2], shape[0], "first")
        readings = [r for r in (planes_last, planes_first) if planes_at in (None, r.planes_at)]
    choices = [part.shape if part.options else None for part in layout.parts]
    fitting = [r for r in readings if choices in ([(1, r.columns)], [(1, r.rows * r.columns)])]
    if not fitting:
        sizes = " or ".join(f"{r.rows} × {r.columns}" for r in readings)
        raise ConfigError(
            f"model=board needs an action for each cell or each column of a board of {sizes}, "
            f"but the env takes {layout.codec.space}. model=auto takes any actions."
        )
    if len(fitting) > 1:
        raise ConfigError(
            f"A board of shape {shape} may have its planes on the first axis or on the last. "
            "Set model.planes=first or model.planes=last."
        )
    return fitting[0]


def _width(field: Field) -> int:
    return OneHot(field).width if field.kind == "category" else field.size
