"""Running per-feature statistics of the observations."""

import torch
from torch import Tensor, nn

from pipeline.config.schema import EnvConfig
from pipeline.rl.data import Observations
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup

CLIP = 10.0
OUTLIER_RATIO = 1e4


class _Standardiser(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], epsilon: float) -> None:
        super().__init__()
        self.moments, self._epsilon = RunningMoments(shape), epsilon
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.scale).clamp(-CLIP, CLIP)

    def update(self, new: Moments, group: ProcessGroup) -> None:
        self.moments.update(new, group)
        self.mean = self.moments.mean.float()
        self.scale = (self.moments.variance + self._epsilon).rsqrt().float()


class ObservationNormaliser(nn.Module):
    """Standardises Box fields other than images. A window's rows share their statistics.

    The statistics move only in `update`, between rollouts. Acting and evaluating never touch them.
    """

    def __init__(self, config: EnvConfig, layout: Layout) -> None:
        super().__init__()
        self._shapes = {
            field.key: field.space.shape[field.kind == "window" :]
            for field in layout.fields
            if config.norm_obs and field.kind in ("vector", "window")
        }
        self._labels = {field.key: field.label for field in layout.fields}  # until warned of
        self.fields = nn.ModuleList(
            _Standardiser(shape, config.norm_obs_epsilon) for shape in self._shapes.values()
        )

    def forward(self, raw: Observations) -> Observations:
        return raw | {key: field(raw[key]) for key, field in self._by_key()}

    def measure(self, raw: Observations, valid: Tensor) -> dict[str, Moments]:
        return {
            key: Moments.of(self._without_outliers(key, field, raw[key][valid]))
            for key, field in self._by_key()
        }

    def update(self, new: dict[str, Moments], group: ProcessGroup) -> None:
        for key, field in self._by_key():
            field.update(new[key], group)

    def _without_outliers(self, key: str, field: _Standardiser, values: Tensor) -> Tensor:
        """One sensor glitch would swell the variance for good, and hide its feature."""
        values = values.reshape(-1, *self._shapes[key])
        if not len(values) or max(values.max(), -values.min()) < OUTLIER_RATIO / 2:
            return values
        rows = torch.tensor([0.1, 0.5, 0.9]).mul(len(values) - 1).round().long()
        low, median, high = values.sort(dim=0).values[rows]
        usual = (high - low).clamp(min=1).maximum(1 / field.scale)
        far = (values - median).abs() > OUTLIER_RATIO * usual
        if far.any() and key in self._labels:
            row, *feature = far.nonzero()[0].tolist()
            logger.warning(
                f"{self._labels.pop(key)}{feature or ''} was {values[row, *feature]:g}, far from "
                f"its usual {median[*feature]:g}. Such values are clipped, and left out of the "
                "statistics of env.norm_obs."
            )
        return torch.where(far, median, values)

    def _by_key(self) -> list[tuple[str, _Standardiser]]:
        return list(zip(self._shapes, self.fields, strict=True))  # type: ignore[arg-type]
