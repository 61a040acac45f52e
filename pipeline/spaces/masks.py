"""Which entries of an env's action mask belong to which part of its action."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec, choice_sizes
from pipeline.spaces.observations import MASK_KEY
from pipeline.spaces.tree import Path, label

MaskShapes = tuple[tuple[Path, tuple[int, ...]], ...]  # the path and shape of each array in a mask


@dataclass(frozen=True)
class Part:
    """Columns of the action that one distribution draws."""

    path: Path
    column: int
    width: int
    options: int | None  # for each column; None for a Box
    mask_start: int | None = None  # within the joined mask
    rows: int | None = None  # a 2-D mask has a row for each option of the parent
    parent: int | None = None  # the index of the part on which this one depends

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of this part's logits or means, and of its mask."""
        own = (self.width,) if self.options is None else (self.width, self.options)
        return own if self.rows is None else (self.rows, *own)

    @property
    def mask_entries(self) -> slice:
        """Its share of the joined mask, if it has one."""
        assert self.mask_start is not None
        return slice(self.mask_start, self.mask_start + math.prod(self.shape))


def mask_shapes(mask: Any, path: Path = ()) -> Iterator[tuple[Path, tuple[int, ...]]]:
    """The arrays in one env's mask. None stands for a part that has no mask."""
    if isinstance(mask, Mapping):
        for key, item in mask.items():
            yield from mask_shapes(item, (*path, key))
    elif isinstance(mask, tuple | list) and not all(np.isscalar(item) for item in mask):
        for index, item in enumerate(mask):
            yield from mask_shapes(item, (*path, index))
    elif mask is not None:
        yield path, np.shape(mask)


def action_parts(codec: ActionCodec, masks: MaskShapes) -> tuple[Part, ...]:
    """The parts of an action, in the order of its columns, each with its share of the mask."""
    parts = _merge_alike(single_parts(codec, masks))
    for index, part in enumerate(parts):
        if part.rows is not None:
            parts[index] = replace(part, parent=_find_parent(parts, index))
    return tuple(parts)


def single_parts(codec: ActionCodec, masks: MaskShapes) -> list[Part]:
    """A part for each choice and each Box, so that two forms of a mask can be compared."""
    parts = list(_unmasked_parts(codec))
    start = 0
    for path, shape in masks:
        _assign(parts, path, shape, start)
        start += math.prod(shape)
    return parts


def flat_shapes(codec: ActionCodec) -> MaskShapes:
    """The form of a flat mask, which has room for any mask of independent choices."""
    size = sum(part.options or 0 for part in _unmasked_parts(codec))
    return (((), (size,)),) if size else ()


def widened(codec: ActionCodec, shapes: MaskShapes, more: MaskShapes) -> MaskShapes:
    """A form with room for both, or `shapes` if that has room or there is none."""
    if _has_room(codec, shapes, more):
        return shapes
    side_by_side = (*shapes, *(entry for entry in more if entry not in shapes))
    for candidate in (more, side_by_side, flat_shapes(codec)):
        if _has_room(codec, candidate, shapes) and _has_room(codec, candidate, more):
            action_parts(codec, candidate)  # raises if a part has no choice to depend on
            return candidate
    return shapes


def _has_room(codec: ActionCodec, shapes: MaskShapes, other: MaskShapes) -> bool:
    pairs = zip(single_parts(codec, shapes), single_parts(codec, other), strict=True)
    return all(
        ours.mask_start is not None and ours.rows == theirs.rows
        for ours, theirs in pairs
        if theirs.mask_start is not None
    )


def _unmasked_parts(codec: ActionCodec) -> Iterator[Part]:
    for path, space, columns in codec.leaves:
        if isinstance(space, spaces.Box):
            yield Part(path, columns.start, columns.stop - columns.start, None)
            continue
        for offset, size in enumerate(choice_sizes(space)):
            index = tuple(map(int, np.unravel_index(offset, space.shape))) if space.shape else ()
            yield Part(path + index, columns.start + offset, 1, size)


def _assign(parts: list[Part], path: Path, shape: tuple[int, ...], start: int) -> None:
    """Give the mask array at `path`, which begins at `start`, to the parts that it covers."""
    covered = [i for i, part in enumerate(parts) if part.path[: len(path)] == path]
    name = label(MASK_KEY, path)
    if not covered:
        raise EnvError(f"{name} matches no part of the action space.")
    if len(covered) == 1:
        part = parts[covered[0]]
        size = part.options or part.width
        has_rows = len(shape) > 1 and shape[0] > 1 and math.prod(shape[1:]) == size
        if shape == (size,) or has_rows:
            rows = shape[0] if has_rows else None
            parts[covered[0]] = replace(part, mask_start=start, rows=rows)
            return
    choices = [i for i in covered if parts[i].options]
    sizes = [parts[i].options or 0 for i in choices]
    grid = (len(sizes), sizes[0]) if len(set(sizes)) == 1 else None
    if not choices or shape not in ((sum(sizes),), grid):
        expected = sum(sizes) or sum(parts[i].width for i in covered)
        raise EnvError(
            f"{name} has shape {shape}, but the action space needs ({expected},): an entry for "
            "each option, and two for each bit. A part that depends on another takes a 2-D "
            "mask of its own, with a row for each option of the other."
        )
    for i, size in zip(choices, sizes, strict=True):
        parts[i] = replace(parts[i], mask_start=start)
        start += size


def _merge_alike(parts: list[Part]) -> list[Part]:
    """Join neighbouring choices of one size, so that 100 bits cost one distribution, not 100."""
    if any(part.rows for part in parts):  # any choice may be a parent
        return parts
    merged = parts[:1]
    for part in parts[1:]:
        last = merged[-1]
        mask_end = None if last.mask_start is None else last.mask_start + math.prod(last.shape)
        if part.options and part.options == last.options and part.mask_start == mask_end:
            merged[-1] = replace(last, width=last.width + 1)
        else:
            merged.append(part)
    return merged


def _find_parent(parts: list[Part], index: int) -> int:
    """The nearest earlier choice with an option for each row, or else the nearest later one.

    Gymnasium sorts a Dict's keys, so "column" comes before the "operator" that it depends on.
    """
    part = parts[index]
    for other in [*reversed(range(index)), *range(index + 1, len(parts))]:
        if parts[other].options == part.rows and not _descends(parts, other, index):
            return other
    raise EnvError(
        f"The mask of {label('action', part.path)} has {part.rows} rows, but the action has no "
        f"other choice with {part.rows} options for it to depend on."
    )


def _descends(parts: list[Part], index: int | None, ancestor: int) -> bool:
    while index is not None and index != ancestor:
        index = parts[index].parent
    return index == ancestor
