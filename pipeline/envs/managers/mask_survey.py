"""Finding the form of an env's masks, which the networks need before the first step.

A mask has no space, and the first reset need not show all of it. So an env that may have one is
played for a few steps, with valid actions at random.
"""

import contextlib
import marshal
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.errors import EnvError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.mask_format import MaskFormat
from pipeline.spaces.masks import MaskShapes, action_parts, flat_shapes, mask_shapes, widened
from pipeline.spaces.observations import MASK_KEY

_FEWEST_STEPS = 20
_MOST_STEPS = 200


class Sighting(NamedTuple):
    """The mask for one observation."""

    mask: object
    in_info: bool
    after_reset: bool


class Trial(Protocol):
    @property
    def has_method(self) -> bool: ...

    def step(self, action: np.ndarray) -> Sighting:
        """Take one row of the policy's, and reset if the episode ends."""


class Survey(NamedTuple):
    shapes: MaskShapes = ()
    in_info: bool = False
    may_lapse: bool = False  # the env gave no mask, or less of one, at some step


def survey_masks(codec: ActionCodec, trial: Trial, first: Sighting) -> Survey:
    shapes: MaskShapes = ()
    forms: set[MaskShapes] = set()
    in_info = False
    stepped = False
    steps_have_masks = False
    for count, sighting in enumerate(_sightings(codec, trial, first)):
        form = tuple(mask_shapes(sighting.mask))
        forms.add(form)
        shapes = widened(codec, shapes, form)
        in_info |= sighting.in_info
        if not sighting.after_reset:
            stepped = True
            steps_have_masks |= sighting.in_info or sighting.mask is not None
        if count >= _FEWEST_STEPS and steps_have_masks and _covers_choices(codec, shapes):
            break
    if shapes and in_info and stepped and not steps_have_masks:
        raise EnvError(
            "its resets give a mask and its steps give none, so it may hold for one step or for "
            "the episode. Give it with every step, or None where everything is allowed."
        )
    if not shapes and (trial.has_method or in_info):  # it has said None so far
        shapes = flat_shapes(codec)
    if not shapes:
        return Survey()
    return Survey(shapes, in_info, may_lapse=forms != {shapes})


def mentions_a_mask(envs: Iterable[object]) -> bool:
    """Whether the code of these envs or wrappers names one. Others are spared the trial steps."""
    for kind in {kind for env in envs for kind in type(env).__mro__}:
        for member in vars(kind).values():
            code = getattr(member, "__code__", None)
            if code is not None and MASK_KEY.encode() in marshal.dumps(code).lower():
                return True
    return False


def _sightings(codec: ActionCodec, trial: Trial, sighting: Sighting) -> Iterator[Sighting]:
    yield sighting
    rng = np.random.default_rng(0)
    # The run will meet the same fault, and can then restart the env or name the step.
    with contextlib.suppress(Exception, SystemExit):
        for _ in range(_MOST_STEPS):
            sighting = trial.step(valid_action(codec, sighting.mask, rng))
            yield sighting


def _covers_choices(codec: ActionCodec, shapes: MaskShapes) -> bool:
    return all(part.mask_start is not None for part in action_parts(codec, shapes) if part.options)


def valid_action(codec: ActionCodec, mask: object, rng: np.random.Generator) -> np.ndarray:
    shapes = tuple(mask_shapes(mask))
    parts = action_parts(codec, shapes)
    joined = MaskFormat(codec, shapes).join(mask)
    action = rng.uniform(-1, 1, codec.width).astype(np.float32)
    chosen: set[int] = set()

    def choose(index: int) -> None:
        part = parts[index]
        if index in chosen or not part.options:
            return
        chosen.add(index)
        allowed = np.ones(part.shape, bool)
        if part.mask_start is not None:
            allowed = joined[part.mask_entries].reshape(part.shape)
        if part.parent is not None:
            choose(part.parent)
            allowed = allowed[int(action[parts[part.parent].column])]
        elif not allowed.any(axis=1).all():
            raise EnvError("The mask has no valid action.")
        draws = np.where(allowed, 1, 0) + rng.random(allowed.shape)
        action[part.column : part.column + part.width] = draws.argmax(axis=1)

    for index in range(len(parts)):
        choose(index)
    return action[None]
