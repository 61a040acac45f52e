"""Joining a mask, in whichever form an env gives it this time, into the one array that we store."""

import math
from collections.abc import Mapping

import numpy as np

from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.masks import MaskShapes, Part, mask_shapes, single_parts
from pipeline.spaces.observations import MASK_KEY
from pipeline.spaces.tree import Path, label


class MaskFormat:
    """None, for the whole mask or for a part of it, allows everything."""

    def __init__(self, codec: ActionCodec, shapes: MaskShapes) -> None:
        self._codec = codec
        self._shapes = shapes
        self._parts = single_parts(codec, shapes)
        self.size = sum(math.prod(shape) for _, shape in shapes)
        self._paths_without_mask = [
            part.path
            for part in self._parts
            if not any(part.path[: len(path)] == path for path, _ in shapes)
        ]

    def join(self, mask: object, batch: tuple[int, ...] = ()) -> np.ndarray:
        """A batch is nested as one env's mask is, or is a list with a mask for each env."""
        if mask is None:
            return np.ones((*batch, self.size), bool)
        if (joined := self._join_usual(mask, batch)) is not None:
            return joined
        if batch:
            return np.stack([self.join(mask_row(mask, row, batch[0])) for row in range(batch[0])])
        return self._join_part_by_part(mask)

    def _join_usual(self, mask: object, batch: tuple[int, ...]) -> np.ndarray | None:
        """None unless the mask has just the arrays that we store."""
        arrays = []
        for path, shape in self._shapes:
            try:
                array = np.asarray(_item(mask, path))
            except ValueError:  # ragged
                return None
            if array.shape != batch + shape or array.dtype == object:
                return None
            arrays.append(_as_booleans(array, path).reshape(*batch, math.prod(shape)))
        if not arrays or any(_item(mask, path) is not None for path in self._paths_without_mask):
            return None
        return np.concatenate(arrays, axis=-1)

    def _join_part_by_part(self, mask: object) -> np.ndarray:
        joined = np.ones(self.size, bool)
        shapes = tuple(mask_shapes(mask))
        if not shapes:
            return joined
        parts = single_parts(self._codec, shapes)
        arrays = [_as_booleans(np.asarray(_item(mask, path)), path) for path, _ in shapes]
        given = np.concatenate([array.ravel() for array in arrays])
        for ours, theirs in zip(self._parts, parts, strict=True):
            if theirs.mask_start is not None:
                _require_room(ours, theirs)
                joined[ours.mask_entries] = given[theirs.mask_entries]
        return joined


def mask_row(batch: object, row: int, count: int) -> object:
    """One env's mask, out of those of `count` envs."""
    if isinstance(batch, Mapping):
        return {key: mask_row(item, row, count) for key, item in batch.items()}
    if isinstance(batch, tuple):
        return tuple(mask_row(item, row, count) for item in batch)
    if batch is None:
        return None
    rows = batch if isinstance(batch, list) else np.atleast_1d(np.asarray(batch))
    if len(rows) != count:
        raise EnvError(f"{MASK_KEY} must have a row for each of {count} envs, not {len(rows)}.")
    return rows[row]


def _require_room(ours: Part, theirs: Part) -> None:
    name = label("action", ours.path)
    if ours.mask_start is None:
        raise EnvError(
            f"it gave a mask for {name}, which had none in the steps that were tried before the "
            "run. Give that mask from the first reset on, all true while everything is allowed. "
            "To ignore a mask in info, set env.use_info_mask=false."
        )
    if ours.rows != theirs.rows:
        raise EnvError(
            f"the mask of {name} depends on another choice at some steps and not at others. Give "
            "it in one shape from the first reset on."
        )


def _item(mask: object, path: Path) -> object:
    for key in path:
        try:
            mask = mask[key]  # type: ignore[index]
        except (KeyError, IndexError, TypeError):
            return None
    return mask


def _as_booleans(array: np.ndarray, path: Path) -> np.ndarray:
    # Such as 0 and -inf, to be added to logits: as booleans, they would mean the opposite.
    if array.dtype.kind in "if" and not (array >= 0).all():
        raise EnvError(
            f"{label(MASK_KEY, path)} holds {array.min()}. Give true or 1 for a valid "
            "action, and false or 0 for the others."
        )
    return array.astype(bool, copy=False)
