"""Parts of an env's observation that the agent would not see."""

from collections.abc import Iterator, Mapping

from gymnasium import spaces

from pipeline.spaces.tree import Path, children, is_text, label


def notices_of_text(space: spaces.Space, path: Path = ()) -> Iterator[str]:
    if is_text(space):
        yield (
            f"{label('observation', path)} is text, which the agent does not see. If the task "
            "depends on it, turn it into numbers in one of env.wrappers."
        )
    for key, subspace in (children(space) or {}).items():
        yield from notices_of_text(subspace, (*path, key))


def objections_to_keys(space: spaces.Space, value: object, path: Path = ()) -> Iterator[str]:
    """`value` is an observation, or the part of one at `path`."""
    subspaces = children(space)
    if subspaces is None or not isinstance(value, Mapping | tuple):
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if key in subspaces:
            yield from objections_to_keys(subspaces[key], item, (*path, key))
        else:
            yield (
                f"{label('observation', (*path, key))} is not in the observation space, so the "
                "agent would not see it. Add it to the space, or take it out of the observation, "
                "as Gymnasium's FilterObservation does."
            )
