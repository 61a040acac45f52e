"""Where a single or vector env offers its action mask, if not in its observation."""

from collections.abc import Callable, Mapping

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from pipeline.envs.source import layers
from pipeline.spaces.observations import MASK_KEY

MaskMethod = Callable[[], object]
_METHOD = "action_masks"


def mask_method(env: gym.Env) -> MaskMethod | None:
    return env.get_wrapper_attr(_METHOD) if env.has_wrapper_attr(_METHOD) else None


def vector_mask_method(env: VectorEnv) -> MaskMethod | None:
    """The vector env's own, or else one that asks each of Gymnasium's copies."""
    for layer in layers(env):
        if hasattr(layer, _METHOD):
            return getattr(layer, _METHOD)
    inner = env.unwrapped
    is_gymnasiums = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
    if is_gymnasiums and all(inner.call("has_wrapper_attr", _METHOD)):  # type: ignore[attr-defined]
        return lambda: list(inner.call(_METHOD))  # type: ignore[attr-defined]
    return None


def masks_in_vector_info(info: Mapping[str, object], count: int) -> object:
    """Gymnasium fills the rows of envs that gave no mask with zeros, and flags the others."""
    masks = info.get(MASK_KEY)
    if not isinstance(masks, Mapping) and np.all(info.get(f"_{MASK_KEY}", True)):  # type: ignore[call-overload]
        return masks
    return [_reported(info, MASK_KEY, row) for row in range(count)]


def _reported(info: Mapping, key: str, row: int) -> object:
    if f"_{key}" in info and not info[f"_{key}"][row]:
        return None
    value = info[key]
    if isinstance(value, Mapping):
        flags = {f"_{name}" for name in value}
        return {name: _reported(value, name, row) for name in value if name not in flags}
    return None if value is None else value[row]
