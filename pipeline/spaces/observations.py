"""An observation space as a list of named arrays."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.spaces.tree import Leaf, Path, label, leaves, pick
from pipeline.system.flags import all_set

MASK_KEY = "action_mask"
SMALLEST_GREY_IMAGE = 8  # a smaller 2-D array of bytes is a board or a table
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

Arrays = dict[str, np.ndarray]  # a batch of observations: an (N, ...) array for each field
Kind = Literal["vector", "window", "image", "category", "bits"]


@dataclass(frozen=True)
class Field:
    """One leaf of an observation."""

    key: str
    path: Path
    space: Leaf
    kind: Kind

    @property
    def label(self) -> str:
        return label("observation", self.path)

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    @property
    def is_boolean_grid(self) -> bool:
        is_boolean = self.kind == "bits" or self.space.dtype == bool
        return is_boolean and _has_image_shape(self.space.shape)

    @property
    def network_dtype(self) -> type:
        return {"image": np.uint8, "category": np.int64}.get(self.kind, np.float32)

    @property
    def dtype(self) -> type:
        """The dtype in which it is stored.

        Numbers keep all their digits until the normaliser has centred them.
        """
        if self.kind in ("vector", "window") and not self.is_boolean_grid:
            return np.float64
        return self.network_dtype

    def read(self, observation: object, batch: tuple[int, ...] = ()) -> np.ndarray:
        """Take this leaf from an observation. A wrong shape is an error, never a broadcast."""
        raw = pick(observation, self.path, "observation")
        try:
            value = np.asarray(raw)
        except ValueError:  # ragged
            value = np.asarray(raw, object)
        expected = batch + self.space.shape
        if value.shape != expected:
            raise EnvError(f"{self.label} has shape {value.shape}, but its space says {expected}.")
        needs_integers = self.kind in ("image", "category")
        has_fractions = needs_integers and value.dtype.kind == "f" and np.any(value % 1)
        if value.dtype.kind not in "biuf" or has_fractions:
            raise EnvError(
                f"{self.label} holds {value.dtype} values, but its space says {self.space.dtype}."
            )
        if self.kind == "image" and value.dtype != np.uint8:
            outside = value[(value < 0) | (value > 255)]
            if outside.size:
                raise EnvError(f"{self.label} holds {outside[0]}, which does not fit its uint8.")
        return value

    def faulty_rows(self, batch: np.ndarray) -> np.ndarray | None:
        """Which rows no network can read, or None if all are sound."""
        if self.kind == "image":
            return None
        if self.kind == "category":
            index = batch - self.space.start
            sound = (index >= 0) & (index < category_sizes(self.space))
        else:
            sound = np.abs(batch) <= _LARGEST_FLOAT32
        if all_set(sound):
            return None
        return np.flatnonzero(~sound.reshape(len(batch), -1).all(axis=1))


def category_sizes(space: spaces.Discrete | spaces.MultiDiscrete) -> np.ndarray:
    return np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def observation_fields(space: spaces.Space) -> tuple[Field, ...]:
    """Every leaf but the action mask."""
    fields = tuple(
        Field(key=_key(path), path=path, space=leaf, kind=_kind(leaf))
        for path, leaf in leaves(space, "observation")
        if path[:1] != (MASK_KEY,)
    )
    if not fields:
        raise EnvError(f"The observation space {space} has nothing to observe.")
    if len({field.key for field in fields}) < len(fields):
        raise EnvError(f"Two leaves of {space} get the same name when keys are joined with '/'.")
    return fields


def _key(path: Path) -> str:
    names = [str(getattr(key, "value", key)) for key in path]  # a key may be an Enum
    return "/".join(names) or "observation"


def _kind(space: Leaf) -> Kind:
    if not isinstance(space, spaces.Box):
        return "bits" if isinstance(space, spaces.MultiBinary) else "category"
    shape = space.shape
    if space.dtype == np.uint8 and _has_image_shape(shape):
        return "image"
    rows_of_floats = len(shape) == 2 and shape[0] > 1 and np.issubdtype(space.dtype, np.floating)
    return "window" if rows_of_floats else "vector"


def _has_image_shape(shape: tuple[int, ...]) -> bool:
    is_grey = len(shape) == 2 and min(shape) >= SMALLEST_GREY_IMAGE
    return is_grey or len(shape) in (3, 4)
