"""Standardising the observations. `learners/input_statistics.py` supplies the statistics."""

import torch
from torch import Tensor, nn

from pipeline.config.schema import EnvConfig, ModelConfig
from pipeline.rl.data import Observations
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Field

CLIP = 10.0
_ROUNDING = 1e-13  # of float64 arithmetic, as a share of the numbers that it works on
_LARGEST_SCALE = 1e30


class Standardiser(nn.Module):
    """Gives each feature of one field a mean of 0 and a standard deviation of 1, within ±10.

    A feature that has never varied becomes 0, whatever its value: the network has learnt nothing
    about it.
    """

    origin: Tensor  # subtracted in float64, as float32 would round away what varies
    mean: Tensor
    scale: Tensor

    def __init__(self, key: str, shape: tuple[int, ...], epsilon: float, scale: float = 1) -> None:
        super().__init__()
        self.key = key
        self._epsilon = epsilon
        self.moments = RunningMoments(shape)
        self.register_buffer("origin", torch.zeros(shape))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.full(shape, float(scale)))

    def forward(self, values: Tensor) -> Tensor:
        shifted = (values - self.origin).float()
        return shifted.sub_(self.mean).mul_(self.scale).clamp_(-CLIP, CLIP)

    def move_origin(self, origin: Tensor) -> None:
        """The output stays as it is. Call `set_moments` next."""
        origin = origin.to(self.origin).view_as(self.origin)
        self.mean += self.origin - origin
        self.origin.copy_(origin)

    def set_moments(self, moments: Moments, share: float) -> None:
        """`moments` are those of the values less `origin`. The output goes `share` of the way."""
        self.moments.assign(moments)
        self.mean.lerp_(moments.mean.float(), share)
        scale = (moments.variance + self._epsilon).rsqrt().clamp(max=_LARGEST_SCALE)
        self.scale.lerp_(torch.where(self._varies(moments), scale, 0).float(), share)

    def _varies(self, moments: Moments) -> Tensor:
        """Rounding errors are no variation: around the feature's own value, or around zero."""
        spread = moments.variance.sqrt()
        magnitude = (self.origin + moments.mean).abs()
        return spread > _ROUNDING * magnitude.maximum(spread.max().clamp(max=1))


class ObservationNormaliser(nn.Module):
    """Standardises Box fields other than images, and gives float32. A window's rows share their
    statistics, which move only between rollouts. Acting and evaluating never touch them.
    """

    def __init__(self, env: EnvConfig, model: ModelConfig, layout: Layout) -> None:
        super().__init__()
        numbers = [field for field in layout.fields if field.kind in ("vector", "window")]
        self.fields = nn.ModuleList(
            Standardiser(field.key, _feature_shape(field), env.norm_obs_epsilon)
            for field in numbers
            if env.norm_obs and field.size and not reads_as_image(model, field)
        )
        self._unscaled_keys = [field.key for field in numbers if field.key not in self.by_key()]

    def forward(self, raw: Observations) -> Observations:
        """Normalise the fields that are given: an agent may get only its actor's."""
        normalised = dict(raw)
        for key, standardiser in self.by_key().items():
            if key in raw:
                normalised[key] = standardiser(raw[key])
        for key in self._unscaled_keys:
            if key in raw:
                normalised[key] = raw[key].float()
        return normalised

    def samples(self, raw: Observations, valid: Tensor) -> Observations:
        """The (T, N) observations that are `valid`, as (rows, features) for each field."""
        return {
            key: raw[key][valid].reshape(-1, field.mean.numel())
            for key, field in self.by_key().items()
        }

    def by_key(self) -> dict[str, Standardiser]:
        return {field.key: field for field in self.fields if isinstance(field, Standardiser)}


def reads_as_image(config: ModelConfig, field: Field) -> bool:
    """A grid of booleans is one for the built-in convolutions, if the config normalises images."""
    convolved = bool(config.image_channel_list) and config.encoder is None
    return field.kind == "image" or (field.is_boolean_grid and convolved and config.norm_images)


def _feature_shape(field: Field) -> tuple[int, ...]:
    return field.space.shape[1:] if field.kind == "window" else field.space.shape
