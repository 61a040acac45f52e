"""How an env's observations, actions and masks are laid out as arrays."""

import copy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.mask_format import MaskFormat
from pipeline.spaces.masks import MaskShapes, action_parts, mask_shapes, single_parts, widened
from pipeline.spaces.observations import MASK_KEY, Arrays, observation_fields
from pipeline.spaces.tree import label, pick, space_from_plain, space_to_plain, without_text


class Fault(NamedTuple):
    """A row of a batch that no network can use."""

    row: int
    what: str


class Layout:
    """Observations become a dict of arrays, with the mask joined into one under `action_mask`."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        masks: MaskShapes = (),
        stacked_frames: bool = False,  # the env says that the first axis of its images is time
    ) -> None:
        self.observation_space = without_text(observation_space)
        self.fields = observation_fields(self.observation_space)
        self.stacked_frames = stacked_frames
        self.codec = ActionCodec(action_space)
        self.masks_in_info = False  # under info["action_mask"]
        self.masks_may_lapse = False  # the env was seen to give no mask, or less of one, at times
        self.ignores_info_mask = False  # one that does not fit, as only a stored run can have
        self._lay_out(masks)

    @classmethod
    def from_sample(
        cls, observation_space: spaces.Space, action_space: spaces.Space, mask: object
    ) -> "Layout":
        """Build a layout from one real mask, as a mask from `action_masks()` has no space."""
        return cls(observation_space, action_space, tuple(mask_shapes(mask)))

    @property
    def is_competitive(self) -> bool:
        """Whether the env has teams of agents that play against each other."""
        return False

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

    def read(self, observation: object, mask: object = None, batch: tuple[int, ...] = ()) -> Arrays:
        """Split an observation by field. `mask` is from its `action_masks()` or its `info`."""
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

    def read_fields(self, observation: object, batch: tuple[int, ...] = ()) -> Arrays:
        return {field.key: field.read(observation, batch) for field in self.fields}

    @np.errstate(over="ignore")  # the check for infinity names the field
    def cast(self, arrays: Arrays) -> Arrays:
        """Copy the arrays into the dtypes that we store. An env may reuse its own arrays."""
        return {key: np.array(arrays[key], self.dtype[key].base) for key in arrays}

    def find_fault(self, arrays: Arrays, acting: np.ndarray | None) -> Fault | None:
        """Find the first unusable row. The `acting` rows also need a valid action."""
        for field in self.fields:
            rows = field.faulty_rows(arrays[field.key])
            if rows is None:
                continue
            if field.kind == "category":
                return Fault(int(rows[0]), f"a value outside {field.space} in {field.label}")
            return Fault(int(rows[0]), f"NaN or infinity in {field.label}")
        if acting is None or not self.masks:
            return None
        for part in self.parts:
            if part.options and part.mask_start is not None and part.parent is None:
                mask = arrays[MASK_KEY][:, part.mask_entries].reshape(-1, *part.shape)
                stuck = acting & ~np.all(mask.any(axis=2), axis=1)
                if stuck.any():
                    name = label("action", part.path)
                    return Fault(int(stuck.argmax()), f"a mask with no valid {name}")
        return None

    def has_form_of(self, other: "Layout") -> bool:
        """Whether both give the same arrays and take the same actions, bounds aside."""
        return self.dtype == other.dtype and self.parts == other.parts

    def arranged_like(self, trained: "Layout") -> "Layout":
        """Take from a trained agent's layout what a trial of the env only guesses at."""
        return self

    def fits_weights_for(self, other: "Layout") -> bool:
        """Whether both need the same layers. Bounds and masks may differ."""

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
            "masks_in_info": self.masks_in_info,
            "masks_may_lapse": self.masks_may_lapse,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Layout":
        layout = cls(space_from_plain(plain["observation"]), space_from_plain(plain["action"]))
        return layout.with_masks(plain["masks"], plain["masks_in_info"], plain["masks_may_lapse"])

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
    """Give both layouts room for the masks of either, as two trials of an env may see others.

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
