"""An action space as one row of numbers.

The policy's row holds an index from 0 for each choice, and an unbounded number for each Box
dimension, with -1 and 1 standing for that dimension's bounds.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.spaces.observations import category_sizes
from pipeline.spaces.tree import Leaf, Path, label, leaves, nest, pick

UNBOUNDED = 1e30  # envs often write the largest float for "no bound"


class ActionLeaf(NamedTuple):
    path: Path
    space: Leaf
    columns: slice


class ActionCodec:
    """Turns the policy's rows into actions that the env accepts."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.width = 0
        self.leaves: list[ActionLeaf] = []
        for path, leaf in leaves(space, "action"):
            end = self.width + math.prod(leaf.shape)
            self.leaves.append(ActionLeaf(path, leaf, slice(self.width, end)))
            self.width = end
        if not self.width:
            raise EnvError(f"The action space {space} has nothing to choose.")

        bounds = np.concatenate([_bounds(leaf.space) for leaf in self.leaves], 1, dtype=np.float64)
        self.low = bounds[0]
        self.high = bounds[1]
        continuous = self._per_column(lambda leaf: isinstance(leaf, spaces.Box))
        limit = self._per_column(_no_bound)
        self.rescaled = continuous & (self.low > -limit) & (self.high < limit)
        low = np.where(self.rescaled, self.low, -1)
        high = np.where(self.rescaled, self.high, 1)
        self.scale = (high - low) / 2
        # A half-bounded dimension starts at its bound if that excludes zero.
        origin = np.where(self.rescaled, (high + low) / 2, np.clip(0, self.low, self.high))
        self.offset = np.where(continuous, origin, self.low)

    def decode(self, rows: np.ndarray) -> list[np.ndarray]:
        """One (N, *shape) array for each leaf, within its bounds and in its dtype."""
        values = np.minimum(np.maximum(rows * self.scale + self.offset, self.low), self.high)
        decoded = []
        for _, space, columns in self.leaves:
            part = values[:, columns] if space.dtype.kind == "f" else np.rint(values[:, columns])
            decoded.append(part.astype(space.dtype).reshape(len(rows), *space.shape))
        return decoded

    def encode(self, actions: Any, count: int) -> np.ndarray:
        """Return the policy's rows for `count` actions, which are nested as a vector env's are."""
        values = np.empty((count, self.width))
        for path, space, columns in self.leaves:
            part = np.asarray(pick(actions, path, "action"), np.float64)
            part = part.reshape(count, math.prod(space.shape))
            is_sound = np.isfinite(part)
            if not isinstance(space, spaces.Box):
                is_sound = part == np.rint(part).clip(self.low[columns], self.high[columns])
            if not is_sound.all():
                raise EnvError(
                    f"{label('action', path)} is {part[~is_sound][0]:g}, not in {space}."
                )
            values[:, columns] = part
        return self._as_rows(values.clip(self.low, self.high))

    def row_bounds(self) -> np.ndarray:
        """Return the lowest and the highest row, past which `decode` clips."""
        return self._as_rows(np.stack([self.low, self.high]).clip(-UNBOUNDED, UNBOUNDED))

    def for_batch(self, rows: np.ndarray) -> Any:
        """The action for a vector env."""
        return nest(self.space, iter(self.decode(rows)))

    def for_each(self, rows: np.ndarray) -> list[Any]:
        """The action for each of N envs."""
        parts = [
            part.tolist() if isinstance(leaf.space, spaces.Discrete) else _row_arrays(part)
            for leaf, part in zip(self.leaves, self.decode(rows), strict=True)
        ]
        if not self.leaves[0].path:
            return parts[0]
        return [nest(self.space, iter(values)) for values in zip(*parts, strict=True)]

    def has_bounds_of(self, other: "ActionCodec") -> bool:
        return np.array_equal([self.low, self.high], [other.low, other.high])

    def _as_rows(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.offset) / np.where(self.scale, self.scale, 1)).astype(np.float32)

    def _per_column(self, value_of: Callable[[Leaf], float]) -> np.ndarray:
        return np.concatenate(
            [np.full(math.prod(leaf.space.shape), value_of(leaf.space)) for leaf in self.leaves]
        )


def choice_sizes(space: Leaf) -> list[int]:
    """How many options each column of a discrete leaf has."""
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    return category_sizes(space).ravel().tolist()


def _no_bound(space: Leaf) -> float:
    """The size from which a bound stands for none."""
    # Gymnasium stores an infinite bound of an integer Box as about the largest integer.
    if space.dtype.kind in "iu" and space.dtype.itemsize >= 4:
        return 0.999 * np.iinfo(space.dtype).max
    return UNBOUNDED


def _bounds(space: Leaf) -> np.ndarray:
    if isinstance(space, spaces.Box):
        return np.stack([space.low.ravel(), space.high.ravel()])
    start = np.ravel(getattr(space, "start", 0)).astype(np.int64)
    sizes = np.array(choice_sizes(space))
    return np.stack([np.broadcast_to(start, sizes.shape), start + sizes - 1])


def _row_arrays(batch: np.ndarray) -> list[np.ndarray]:
    return [batch[i, ...] for i in range(len(batch))]  # the dots keep a shape of () an array
