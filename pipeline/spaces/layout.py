"""Everything that the trainer needs to know about an env's spaces."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.masks import MaskShapes, action_parts, mask_shapes
from pipeline.spaces.observations import MASK_KEY, Arrays, observation_fields
from pipeline.spaces.tree import label, pick, space_from_plain, space_to_plain, without_text


class Layout:
    """Observations become a dict of arrays, with the mask joined into one under `action_mask`."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        masks: MaskShapes = (),
        provenance: dict[str, Any] | None = None,  # from the env's method of that name
        counter_names: tuple[str, ...] = (),  # what the env may count in info["counters"]
        stacked_frames: bool = False,  # the env says that the first axis of its images is time
        masks_in_info: bool = False,  # under info["action_mask"]
        clips_rewards: bool = False,  # the learner is to get them within ±1; scores stay raw
        terminal_counter: str | None = None,  # the learner is to take this event for an ending
    ) -> None:
        self.observation_space = observation_space = without_text(observation_space)
        self.masks, self.masks_in_info = masks, masks_in_info
        self.notices: tuple[str, ...] = ()  # warnings for the user, from the first look at the env
        self.provenance, self.counter_names = provenance or {}, counter_names
        self.stacked_frames = stacked_frames
        self.clips_rewards, self.terminal_counter = clips_rewards, terminal_counter
        self.fields = observation_fields(observation_space)
        self.codec = ActionCodec(action_space)
        self.parts = action_parts(self.codec, masks)
        # Or in `info`: either way, it comes beside the observation.
        self.masks_by_method = bool(masks) and not has_mask_key(observation_space)
        columns: list[Any] = [(field.key, field.dtype, field.space.shape) for field in self.fields]
        if masks:
            columns.append((MASK_KEY, bool, (sum(math.prod(shape) for _, shape in masks),)))
        self.dtype = np.dtype(columns, align=True)
        self.keys: tuple[str, ...] = self.dtype.names or ()

    @classmethod
    def from_sample(
        cls, observation_space: spaces.Space, action_space: spaces.Space, mask: Any, **facts: Any
    ) -> "Layout":
        """A mask from `action_masks()` has no space, so one real mask shows the form of all."""
        return cls(observation_space, action_space, tuple(mask_shapes(mask)), **facts)

    def read(self, observation: Any, mask: Any = None, batch: tuple[int, ...] = ()) -> Arrays:
        """What an env returned, by field. `mask` is from its `action_masks()`, if it has one."""
        arrays = self.read_fields(observation, batch)
        if self.masks:
            if not self.masks_by_method:
                mask = pick(observation, (MASK_KEY,), "observation")
            arrays[MASK_KEY] = np.concatenate(list(self._mask_arrays(mask, batch)), axis=-1)
        return arrays

    def read_fields(self, observation: Any, batch: tuple[int, ...] = ()) -> Arrays:
        return {field.key: field.read(observation, batch) for field in self.fields}

    def cast(self, arrays: Arrays) -> Arrays:
        """Copies in the dtypes that we store. An env may reuse its own arrays."""
        with np.errstate(over="ignore"):  # the check for infinity names the field
            return {key: np.array(arrays[key], self.dtype[key].base) for key in arrays}

    def find_fault(self, arrays: Arrays, acting: np.ndarray | None) -> tuple[int, str] | None:
        """The first unusable row and what is wrong with it. `acting` rows need a valid action."""
        for field in self.fields:
            if (rows := field.faulty_rows(arrays[field.key])) is not None:
                what = f"a value outside {field.space}"
                what = what if field.kind == "category" else "NaN or infinity"
                return int(rows[0]), f"{what} in {field.label}"
        if acting is None or not self.masks:
            return None
        for part in self.parts:
            if part.options and part.mask_start is not None and part.parent is None:
                mask = arrays[MASK_KEY][:, part.mask_start :][:, : math.prod(part.shape)]
                stuck = acting & ~np.all(mask.reshape(-1, *part.shape).any(axis=2), axis=1)
                if stuck.any():
                    return int(stuck.argmax()), f"a mask with no valid {label('action', part.path)}"
        return None

    def fits_weights_for(self, other: "Layout") -> bool:
        """Bounds and masks may differ: they change no layer."""

        def form(layout: Layout) -> tuple:
            fields = [(field.key, field.kind, field.space.shape) for field in layout.fields]
            choices = [part.options for part in layout.parts for _ in range(part.width)]
            return fields, choices

        return form(self) == form(other)

    def stack_depths(self) -> dict[str, int]:
        """How many frames each image holds, if its first axis is time."""
        images = [field for field in self.fields if field.kind == "image"]
        return {field.key: field.space.shape[0] for field in images if len(field.space.shape) > 2}

    def to_plain(self) -> dict[str, Any]:
        return {
            "observation": space_to_plain(self.observation_space),
            "action": space_to_plain(self.codec.space),
            "masks": self.masks,
            "provenance": self.provenance,
            "masks_in_info": self.masks_in_info,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Layout":
        observation, action = (space_from_plain(plain[key]) for key in ("observation", "action"))
        in_info = plain.get("masks_in_info", False)
        return cls(observation, action, plain["masks"], plain["provenance"], masks_in_info=in_info)

    def _mask_arrays(self, mask: Any, batch: tuple[int, ...]) -> Iterator[np.ndarray]:
        for path, shape in self.masks:
            array = np.asarray(pick(mask, path, MASK_KEY))
            # Such as 0 and -inf, to be added to logits: as booleans, they would mean the opposite.
            if array.dtype.kind in "if" and not (array >= 0).all():
                raise EnvError(
                    f"{label(MASK_KEY, path)} holds {array.min()}. Give true or 1 for a valid "
                    "action, and false or 0 for the others."
                )
            if array.shape != batch + shape:
                raise EnvError(
                    f"{label(MASK_KEY, path)} has shape {array.shape}, "
                    f"but {batch + shape} is expected."
                )
            yield array.astype(bool, copy=False).reshape(*batch, math.prod(shape))


def has_mask_key(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def take_rows(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return {key: array[rows] for key, array in arrays.items()}
