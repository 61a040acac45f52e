"""The statistics by which a policy's networks standardise their inputs, over the whole run."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.models.encoders import Pixels
from pipeline.models.normaliser import Standardiser
from pipeline.rl.data import Observations, Rollout
from pipeline.rl.moments import Moments
from pipeline.rl.robust_moments import RobustMoments, float32_origin, median_row
from pipeline.spaces.layout import Layout
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup

_MOST_PIXELS = 4_000_000  # that are counted in one rollout
_GLITCH_DEVIATIONS = 10_000  # decides only what is worth telling the user


class InputStatistics:
    """Every copy of a field's `Standardiser`, such as a target network's, gets the same."""

    def __init__(self, policy: nn.Module, layout: Layout, group: ProcessGroup) -> None:
        self._labels = {field.key: field.label for field in layout.fields}  # until a glitch
        self._group = group
        self._standardisers = defaultdict[str, list[Standardiser]](list)
        self._image_readers: dict[str, Pixels] = {}
        self._history: dict[str, RobustMoments] = {}
        for module in policy.modules():
            if isinstance(module, Standardiser):
                self._standardisers[module.key].append(module)
            elif isinstance(module, Pixels) and module.standardiser is not None:
                self._image_readers[module.standardiser.key] = module

    def update(self, rollout: Rollout, share: float) -> None:
        """The standardisers go that `share` of the way to the new statistics."""
        self.add(rollout.obs_samples, rollout.obs, rollout.valid, share)

    def add(
        self, obs_samples: Observations, obs: Observations, valid: Tensor, share: float = 1
    ) -> None:
        """Take in the normaliser's samples, and the images among (T, N) observations."""
        for key, samples in obs_samples.items():
            values = samples.cpu().numpy()
            first = self._standardisers[key][0]
            if not first.moments.size:
                origin = torch.from_numpy(self._of_rank_0(float32_origin(values)))
                for standardiser in self._standardisers[key]:
                    standardiser.origin.copy_(origin.view_as(standardiser.origin))
            elif key in self._history:
                self._replace_false_centres(key, values)
            self._add(key, (values - _flat(first.origin)).astype(np.float32), None, share)
            self._name_glitch(first)
        for key, reader in self._image_readers.items():
            counts = _byte_counts(reader, obs[key], valid)
            self._add(key, np.indices(counts.shape)[0], counts, share)

    def state_dict(self) -> dict[str, dict[str, np.ndarray]]:
        state = {}
        for key, history in self._history.items():
            used = history.sums[0] > 0  # few are
            state[key] = {"centre": history.centre, "used": used, "sums": history.sums[:, used]}
        return state

    def load_state_dict(self, state: dict[str, dict[str, np.ndarray]]) -> None:
        for key, saved in state.items():
            self._history[key] = RobustMoments(saved["centre"])
            self._history[key].sums[:, saved["used"]] = saved["sums"]

    def _replace_false_centres(self, key: str, values: np.ndarray) -> None:
        """As for a sensor that reads -9999 until it has warmed up, and so in the first rollout."""
        history = self._history[key]
        first = self._standardisers[key][0]
        is_false = history.false_centres(_flat(first.moments.mean), _flat(first.moments.variance))
        if not is_false.any():
            return
        old_origin = _flat(first.origin).copy()
        median = median_row(values)
        gaps = np.abs(values - median)
        is_usual = gaps < np.abs(old_origin + history.centre - median) / 10
        varies = (is_usual & (gaps > 0)).any(axis=0)  # otherwise the centre is a flag's rare value
        is_false &= self._of_rank_0(varies.astype(np.float32)) > 0
        origin = np.where(is_false, self._of_rank_0(float32_origin(values)), old_origin)
        history.begin_anew(is_false, self._of_rank_0((median - origin).astype(np.float32)))
        for standardiser in self._standardisers[key]:
            standardiser.move_origin(torch.from_numpy(origin))

    def _add(self, key: str, samples: np.ndarray, weights: np.ndarray | None, share: float) -> None:
        first = self._standardisers[key][0]
        if key not in self._history:
            self._history[key] = self._begin_history(first, samples, weights)
        history = self._history[key]
        history.sums += self._group.sum(torch.from_numpy(history.binned(samples, weights))).numpy()
        if not (size := history.sums[0].sum(axis=0).max()):
            return
        mean, variance = history.mean_and_variance()
        moments = Moments(
            size=first.moments.size.new_tensor(size),
            mean=first.moments.mean.new_tensor(mean).view_as(first.mean),
            variance=first.moments.mean.new_tensor(variance).view_as(first.mean),
        )
        for standardiser in self._standardisers[key]:
            standardiser.set_moments(moments, share)

    def _begin_history(
        self, standardiser: Standardiser, samples: np.ndarray, weights: np.ndarray | None
    ) -> RobustMoments:
        """A model that has been trained before goes on from the moments that it has."""
        if not (size := float(standardiser.moments.size)):
            centre = median_row(samples) if weights is None else weights.argmax(axis=0)
            return RobustMoments(self._of_rank_0(centre.astype(np.float64)))
        mean = _flat(standardiser.moments.mean)
        spread = np.sqrt(_flat(standardiser.moments.variance))
        history = RobustMoments(mean)
        stand_ins = np.stack([mean - spread, mean + spread])
        history.sums += history.binned(stand_ins, np.full(stand_ins.shape, size / 2))
        return history

    def _name_glitch(self, standardiser: Standardiser) -> None:
        """Once for each field, so that the user can mend a sensor."""
        if standardiser.key not in self._labels:
            return
        origin = _flat(standardiser.origin)
        mean = origin + _flat(standardiser.moments.mean)
        furthest = origin + self._history[standardiser.key].furthest()
        distances = np.abs(furthest - mean) * _flat(standardiser.scale)
        if distances.max() > _GLITCH_DEVIATIONS:
            feature = distances.argmax()
            index = [int(i) for i in np.unravel_index(feature, standardiser.mean.shape)]
            name = f"{self._labels.pop(standardiser.key)}{index or ''}"
            logger.warning(
                f"{name} was {furthest[feature]:g}, far from its usual {mean[feature]:.3g}. "
                "While such values are rare, they are clipped, and left out of the statistics of "
                "env.norm_obs."
            )

    def _of_rank_0(self, values: np.ndarray) -> np.ndarray:
        own = values if self._group.rank == 0 else np.zeros_like(values)
        return self._group.sum(torch.tensor(own)).numpy()


def _flat(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy().reshape(-1)


def _byte_counts(reader: Pixels, images: Tensor, valid: Tensor) -> np.ndarray:
    """How often each value occurs in each channel of (T, N) images, as (256, channels)."""
    rows = valid.flatten().nonzero()[:, 0]
    stride = 1 + len(rows) * images[0, 0].numel() // _MOST_PIXELS
    chosen = images.flatten(0, 1)[rows[:: stride | 1]]  # an odd stride passes through the envs
    channels = reader.channels_first(chosen).to(torch.uint8).transpose(0, 1).flatten(1).cpu()
    return np.stack([torch.bincount(values, minlength=256).numpy() for values in channels], axis=1)
