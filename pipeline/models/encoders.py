"""From an observation's fields to one vector of features."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError, PacelineError
from pipeline.models.compute import rounded_if_allowed
from pipeline.models.layers import MLP, Features, initialised
from pipeline.models.normaliser import Standardiser, reads_as_image
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Field, category_sizes
from pipeline.system.imports import bind_target

NATURE_KERNELS = ((8, 4), (4, 2), (3, 1))  # size and stride
NATURE_SMALLEST_SIDE = 36
_HALF_STEP = 0.5  # between two bytes. A channel that varies less is not amplified further


class Encoder(Features):
    """A first stage for each field, or the user's own for all of them, and then an MLP."""

    def __init__(self, config: ModelConfig, layout: Layout, layer_norm: bool = False) -> None:
        super().__init__()
        self._keys = [field.key for field in layout.fields]
        self._nested = bool(layout.fields[0].path)
        self.readers = nn.ModuleList(_reader(config, field) for field in layout.fields)
        blank = {field.key: _blank(field) for field in layout.fields}
        self.custom: nn.Module | None = None
        if config.encoder is None:
            self.stages = nn.ModuleList(
                _first_stage(config, field, reader(blank[field.key]).shape[1:])
                for field, reader in zip(layout.fields, self.readers, strict=True)
            )
            size = self._features(blank).shape[1]
        else:
            size = self._adopt_custom(config.encoder, layout, blank)
        self.mlp = MLP(size, config.encoder_hidden_size_list, config.activation, layer_norm)
        self.output_size = self.mlp.output_size
        self._has_rnn = any(isinstance(module, nn.RNNBase) for module in self.modules())

    def forward(self, obs: Observations) -> Tensor:
        with _without_cudnn() if self._has_rnn else contextlib.nullcontext():
            return self.mlp(self._features(obs))

    def _features(self, obs: Observations) -> Tensor:
        inputs = [reader(obs[key]) for key, reader in zip(self._keys, self.readers, strict=True)]
        if self.custom is not None:
            by_key = dict(zip(self._keys, inputs, strict=True))
            return self.custom(by_key if self._nested else inputs[0])
        features = [stage(item) for stage, item in zip(self.stages, inputs, strict=True)]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    def _adopt_custom(self, node: dict, layout: Layout, blank: Observations) -> int:
        make = bind_target(node, "model.encoder")
        # A checkpoint names its encoder, and loading one must not call just any function.
        if not (isinstance(make.func, type) and issubclass(make.func, nn.Module)):
            raise ConfigError(f"model.encoder: {node['_target_']} is not a subclass of nn.Module.")
        try:
            self.custom = make(layout.observation_space)
            shape = tuple(self.eval()._features(blank).shape)
        except PacelineError:
            raise
        except Exception as error:
            raise ConfigError(
                f"model.encoder failed on a batch of one observation: {error!r}. Its constructor "
                "must take the observation space first."
            ) from None
        if len(shape) != 2 or shape[0] != 1:
            raise ConfigError(f"model.encoder must return (batch, features), but gave {shape}.")
        return shape[1]


class OneHot(nn.Module):
    shift: Tensor

    def __init__(self, field: Field) -> None:
        super().__init__()
        sizes = category_sizes(field.space).ravel().astype(np.int64)
        self.width = int(sizes.sum())
        shift = sizes.cumsum() - sizes - np.ravel(field.space.start)
        self.register_buffer("shift", torch.tensor(shift), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        index = values.reshape(-1, len(self.shift)) + self.shift
        return torch.zeros(index.shape[0], self.width, device=index.device).scatter(1, index, 1.0)


class Pixels(nn.Module):
    """Images in any common order to floats, as (B, channels, height, width).

    Each channel is standardised, or else divided by the upper bound of its space.
    """

    def __init__(self, field: Field, standardise: bool) -> None:
        super().__init__()
        shape = field.space.shape
        self._channels_last = len(shape) > 2 and shape[-1] <= shape[-3]
        self._scale = 1 if field.is_boolean_grid else 1 / max(1, int(field.space.high.max()))
        self.standardiser: Standardiser | None = None
        if standardise:
            channels = self.channels_first(_blank(field)).shape[1]
            self.standardiser = Standardiser(
                field.key, (channels, 1, 1), _HALF_STEP**2, self._scale
            )

    def channels_first(self, images: Tensor) -> Tensor:
        if self._channels_last:
            images = images.movedim(-1, -3)
        return images.unsqueeze(1).flatten(1, -3)  # a stack of frames joins the channels

    def forward(self, images: Tensor) -> Tensor:
        images = _stored_channels_last(self.channels_first(images))
        if self.standardiser is not None:
            return self.standardiser(images)
        return images.float().mul_(self._scale)


class Convolutions(nn.Sequential):
    """The Nature DQN's kernels; or, for a small image, 3 × 3 ones that halve it down to 8 × 8."""

    def __init__(self, shape: Sequence[int], channel_list: Sequence[int]) -> None:
        super().__init__()
        channels = shape[0]
        side = min(shape[1:])
        large = side >= NATURE_SMALLEST_SIDE
        for depth, width in enumerate(channel_list):
            if large and depth < len(NATURE_KERNELS):
                layer = nn.Conv2d(channels, width, *NATURE_KERNELS[depth])
            else:
                stride = 2 if side > 8 and not large else 1
                layer = nn.Conv2d(channels, width, 3, stride, padding=1)
                side = math.ceil(side / stride)
            self.extend([initialised(layer), nn.ReLU(inplace=True)])
            channels = width
        self.append(nn.Flatten())

    def forward(self, images: Tensor) -> Tensor:
        with rounded_if_allowed(images):
            return super().forward(images).float()


class WindowGRU(nn.Module):
    """Reads a window's rows, oldest first, and gives its last state."""

    def __init__(self, columns: int, hidden_size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(columns, hidden_size, batch_first=True)

    def forward(self, windows: Tensor) -> Tensor:
        return self.gru(windows)[1][0]


class Flatten(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.unsqueeze(1) if values.ndim == 1 else values.flatten(1)


class Prefix(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length

    def forward(self, values: Tensor) -> Tensor:
        return values[:, : self.length]


@contextlib.contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's RNNs refuse a backward pass in eval mode, and want to lay out their own weights."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


def _stored_channels_last(images: Tensor) -> Tensor:
    """Convolutions on a CPU are fastest with the channels of a pixel side by side in memory."""
    if images.dtype == torch.uint8 and 1 < images.shape[1] <= 4 and images.stride(1) > 1:
        # For a few planes of bytes, this is faster than `contiguous`.
        images = torch.stack(images.unbind(1), dim=-1).movedim(-1, 1)
    return images.contiguous(memory_format=torch.channels_last)


def _reader(config: ModelConfig, field: Field) -> nn.Module:
    if field.kind == "category":
        return OneHot(field)
    if reads_as_image(config, field):
        # A user's encoder may be pretrained, and is promised values in [0, 1].
        return Pixels(field, standardise=config.norm_images and config.encoder is None)
    return nn.Identity()


def _first_stage(config: ModelConfig, field: Field, shape: Sequence[int]) -> nn.Module:
    if reads_as_image(config, field) and config.image_channel_list:
        return Convolutions(shape, config.image_channel_list)
    if field.kind == "window" and config.window_hidden_size:
        return WindowGRU(shape[1], config.window_hidden_size)
    if (prefix := config.input_prefix) and field.kind == "vector" and tuple(shape) == (prefix.of,):
        return Prefix(min(prefix.length, prefix.of))
    return Flatten()


def _blank(field: Field) -> Tensor:
    """One observation as the normaliser hands it on."""
    value = field.space.start if field.kind == "category" else 0
    return torch.from_numpy(np.full((1, *field.space.shape), value, field.network_dtype))
