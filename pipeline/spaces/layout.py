"""Everything that the trainer needs to know about an env's spaces."""

import copy
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.mask_format import MaskFormat
from pipeline.spaces.masks import MaskShapes, action_parts, mask_shapes, single_parts, widened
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
        clips_rewards: bool = False,  # the learner is to get them within ±1; scores stay raw
        terminal_counter: str | None = None,  # the learner is to take this event for an ending
    ) -> None:
        self.observation_space = observation_space = without_text(observation_space)
        self.masks_in_info = False  # under info["action_mask"]
        self.masks_may_lapse = False  # the env was seen to give no mask, or less of one, at times
        self.ignores_info_mask = False  # one that does not fit, as only a stored run can have
        self.notices: tuple[str, ...] = ()  # warnings for the user, from the first look at the env
        self.objections: tuple[str, ...] = ()  # reasons to start no new run on it
        self.provenance, self.counter_names = provenance or {}, counter_names
        self.stacked_frames = stacked_frames
        self.clips_rewards, self.terminal_counter = clips_rewards, terminal_counter
        self.fields = observation_fields(observation_space)
        self.codec = ActionCodec(action_space)
        self._lay_out(masks)

    @classmethod
    def from_sample(
        cls, observation_space: spaces.Space, action_space: spaces.Space, mask: Any, **facts: Any
    ) -> "Layout":
        """A mask from `action_masks()` has no space, so one real mask shows the form of all."""
        return cls(observation_space, action_space, tuple(mask_shapes(mask)), **facts)

    def with_masks(
        self, masks: MaskShapes, in_info: bool = False, may_lapse: bool = False
    ) -> "Layout":
        layout = copy.copy(self)
        layout._lay_out(masks)
        layout.masks_in_info = in_info
        layout.masks_may_lapse = may_lapse
        return layout

    def with_observations(self, observation_space: spaces.Space) -> "Layout":
        layout = copy.copy(self)
        layout.observation_space = observation_space
        layout.fields = observation_fields(observation_space)
        layout._lay_out(self.masks)
        return layout

    def read(self, observation: Any, mask: Any = None, batch: tuple[int, ...] = ()) -> Arrays:
        """What an env returned, by field. `mask` is from its `action_masks()` or its `info`."""
        arrays = self.read_fields(observation, batch)
        if self.mask_in_observation:
            for path, _ in self.masks:  # the space promises each of these
                pick(observation, (MASK_KEY, *path), "observation")
            mask = pick(observation, (MASK_KEY,), "observation")
        if self.masks:
            arrays[MASK_KEY] = self.mask_format.join(mask, batch)
        elif mask is not None:
            self.mask_format.join(mask, batch)  # raises, unless it is None for every part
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
            "masks_may_lapse": self.masks_may_lapse,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Layout":
        observation, action = (space_from_plain(plain[key]) for key in ("observation", "action"))
        layout = cls(observation, action, provenance=plain["provenance"])
        in_info = plain.get("masks_in_info", False)
        return layout.with_masks(plain["masks"], in_info, plain.get("masks_may_lapse", False))

    def _lay_out(self, masks: MaskShapes) -> None:
        self.masks = masks
        self.parts = action_parts(self.codec, masks)
        self.mask_format = MaskFormat(self.codec, masks)
        self.mask_in_observation = has_mask_key(self.observation_space)
        # Or in `info`: either way, it comes beside the observation.
        self.masks_by_method = bool(masks) and not self.mask_in_observation
        columns: list[Any] = [(field.key, field.dtype, field.space.shape) for field in self.fields]
        if masks:
            columns.append((MASK_KEY, bool, (self.mask_format.size,)))
        self.dtype = np.dtype(columns, align=True)
        self.keys: tuple[str, ...] = self.dtype.names or ()


def with_common_masks(trained: Layout, given: Layout) -> tuple[Layout, Layout]:
    """Two looks at one env need not meet the same masks. Both get room for those of either.

    They come back unchanged if that would need other weights than those of `trained`.
    """
    codec = trained.codec
    if single_parts(codec, ()) != single_parts(given.codec, ()):
        return trained, given
    if trained.masks and not (given.masks or trained.masks_may_lapse):  # the env has lost its mask
        return trained, given
    masks = widened(codec, trained.masks, given.masks)
    pairs = zip(single_parts(codec, masks), single_parts(codec, trained.masks), strict=True)
    if any(new.rows != old.rows for new, old in pairs):
        return trained, given
    in_info = trained.masks_in_info or given.masks_in_info
    may_lapse = trained.masks_may_lapse or given.masks_may_lapse
    trained = trained.with_masks(masks, in_info, may_lapse)
    return trained, given.with_masks(masks, in_info, may_lapse)


def has_mask_key(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Dict) and MASK_KEY in space.spaces


def take_rows(arrays: Arrays, rows: np.ndarray | slice) -> Arrays:
    return {key: array[rows] for key, array in arrays.items()}
