"""Where we must read an env's spaces in a way that its author may not expect."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.spaces.layout import Layout
from pipeline.spaces.tree import Path, is_text, label

_EXACT_IN_FLOAT32 = 2**24
_WIDE_ACTION = 1e6


def notices_about(layout: Layout, space: spaces.Space, observation: Any) -> Iterator[str]:
    """`space` is the env's own, and `observation` its first."""
    yield from _unseen(space, observation, ())
    for field in layout.fields:
        values = field.read(observation)
        if field.dtype is np.float32 and values.dtype != np.float32:
            rounded = np.abs(values.astype(float)) > _EXACT_IN_FLOAT32
            if rounded.any():
                yield (
                    f"{field.label} holds {values[rounded].flat[0]:.6g}. Networks work in float32, "
                    "which keeps 7 digits, so subtract any large offset in the env."
                )
    for path, _, columns in layout.codec.leaves:
        if (spread := layout.codec.scale[columns].max(initial=0)) >= _WIDE_ACTION:
            yield (
                f"The bounds of {label('action', path)} are {2 * spread:.3g} apart, and the first "
                "actions will spread over all of that. If they mean no bound, write np.inf."
            )


def _unseen(space: spaces.Space, value: Any, path: Path) -> Iterator[str]:
    if is_text(space):
        yield (
            f"{label('observation', path)} is text, which the agent does not see. If the task "
            "depends on it, turn it into numbers in one of env.wrappers."
        )
    elif isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        for key in value:
            if key in space.spaces:
                yield from _unseen(space[key], value[key], (*path, key))
            else:
                name = label("observation", (*path, key))
                yield f"{name} is not in the observation space, so the agent does not see it."
