"""Running per-feature statistics of the observations."""

import torch
from torch import Tensor, nn

from pipeline.config.schema import EnvConfig
from pipeline.rl.data import Observations
from pipeline.rl.moments import Moments, RunningMoments
from pipeline.spaces.layout import Layout
from pipeline.system.process_group import ProcessGroup

CLIP = 10.0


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
        self.fields = nn.ModuleList(
            _Standardiser(shape, config.norm_obs_epsilon) for shape in self._shapes.values()
        )

    def forward(self, raw: Observations) -> Observations:
        return raw | {key: field(raw[key]) for key, field in self._by_key()}

    def measure(self, raw: Observations, valid: Tensor) -> dict[str, Moments]:
        return {
            key: Moments.of(raw[key][valid].reshape(-1, *shape))
            for key, shape in self._shapes.items()
        }

    def update(self, new: dict[str, Moments], group: ProcessGroup) -> None:
        for key, field in self._by_key():
            field.update(new[key], group)

    def _by_key(self) -> list[tuple[str, _Standardiser]]:
        return list(zip(self._shapes, self.fields, strict=True))  # type: ignore[arg-type]
