"""Any observation as one standardised vector, for a reward model's small networks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.models.encoders import OneHot, Pixels
from pipeline.models.model import Model
from pipeline.rl.data import Observations
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.spaces.observations import Field
from pipeline.system.process_group import ProcessGroup

_CLIP = 5.0
_LONGEST_SIDE = 24  # of an image, after pooling
_ROWS_AT_ONCE = 256  # of images in float32


class FlatInputs(nn.Module):
    """Standardises the fields that the agent's own normaliser leaves alone, feature by feature."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        standardised = model.actor.normaliser.by_key()
        fields = [field for field in model.layout.fields if field.size]
        self._readers = [_FieldReader(field, field.key in standardised) for field in fields]
        self.readers = nn.ModuleList(self._readers)
        self.size = sum(reader.size for reader in self._readers)

    def update(self, obs: Observations, valid: Tensor, process_group: ProcessGroup) -> None:
        """Add the valid ones of these (T, N) observations to the statistics."""
        for reader in self._readers:
            if reader.moments is not None:
                values = reader.flat(obs[reader.key][valid])
                reader.moments.update(Moments.of(values), process_group)

    def forward(self, obs: Observations) -> Tensor:
        """Turn (T, N) observations into (T, N, size)."""
        columns = [reader(obs[reader.key]) for reader in self._readers]
        return torch.cat(columns, dim=2).clamp_(-_CLIP, _CLIP)


class _FieldReader(nn.Module):
    def __init__(self, field: Field, is_standardised: bool) -> None:
        super().__init__()
        self.key = field.key
        self.to_numbers: nn.Module = nn.Identity()
        blank = torch.zeros(1, *field.space.shape)
        if field.kind == "category":
            self.to_numbers = OneHot(field)
            blank = torch.tensor(field.space.start)[None]
        elif field.kind == "image":
            self.to_numbers = _PooledPixels(field, standardise=False)
        self.size = self.to_numbers(blank).numel()
        self.moments = None if is_standardised else RunningMoments((self.size,))

    def flat(self, rows: Tensor) -> Tensor:
        return self.to_numbers(rows).reshape(len(rows), self.size).float()

    def forward(self, values: Tensor) -> Tensor:
        flat = self.flat(values.flatten(0, 1))
        if self.moments is not None:
            flat = (flat - self.moments.mean.float()) / self.moments.divisor()
        return flat.unflatten(0, values.shape[:2])


class _PooledPixels(Pixels):
    def forward(self, images: Tensor) -> Tensor:
        images = self.channels_first(images)
        window = [math.ceil(side / _LONGEST_SIDE) for side in images.shape[2:]]
        if window == [1, 1]:
            return images
        chunks = images.split(_ROWS_AT_ONCE)
        return torch.cat([functional.avg_pool2d(chunk.float(), window) for chunk in chunks])
