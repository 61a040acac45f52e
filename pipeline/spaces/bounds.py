"""Bounds of actions within which no agent can be expected to learn."""

from collections.abc import Iterator

import numpy as np
from gymnasium import spaces

from pipeline.errors import ConfigError
from pipeline.spaces.actions import ActionCodec
from pipeline.spaces.tree import label

_WIDEST_RANGE = 2e6
_BAND_RATIO = 1000  # bounds on one side of zero and this near each other, as 1 to 3 GHz, are meant
_HOW_TO_BOUND = (
    "Give the action_space the range in which actions matter, in the env or in one of "
    "env.wrappers; in a MuJoCo model, give each actuator a ctrlrange."
)


def objections_to_bounds(codec: ActionCodec) -> Iterator[str]:
    """A dimension with no range, among others that have one, does no harm."""
    has_box = any(isinstance(leaf.space, spaces.Box) for leaf in codec.leaves)
    if has_box and (codec.low == codec.high).all():
        yield f"No action can vary, as the action space is {codec.space}. {_HOW_TO_BOUND}"
    sizes = np.abs([codec.low, codec.high])
    one_sided = np.sign(codec.low) == np.sign(codec.high)
    is_band = one_sided & (sizes.max(axis=0) / _BAND_RATIO <= sizes.min(axis=0))
    far = codec.rescaled & (2 * codec.scale >= _WIDEST_RANGE) & ~is_band
    for path, _, columns in codec.leaves:
        if far[columns].any():
            column = columns.start + far[columns].argmax()
            yield (
                f"The bounds of {label('action', path)} are {codec.low[column]:.3g} and "
                f"{codec.high[column]:.3g}, and actions would be spread over all of that. "
                f"{_HOW_TO_BOUND} If all of it does matter, say so with env.wrappers="
                "[{_target_:gymnasium.wrappers.RescaleAction,min_action:-1,max_action:1}]."
            )


def require_two_bounds(codec: ActionCodec, who: str) -> None:
    """For an algorithm whose actions run away where nothing bounds them."""
    for path, space, columns in codec.leaves:
        if isinstance(space, spaces.Box) and not codec.rescaled[columns].all():
            raise ConfigError(
                f"{who} needs two finite bounds on each action, but {label('action', path)} is "
                f"{space}. {_HOW_TO_BOUND} Gymnasium's ClipAction removes the bounds, and is not "
                "needed here. Or use policy=ppo."
            )
