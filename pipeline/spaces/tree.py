"""Walking nested Dict and Tuple spaces, and storing spaces as plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError

Path = tuple[Any, ...]
# One of `LEAF_SPACES`. Gymnasium types every dtype as optional, so their union would not check.
Leaf = Any
LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def label(root: str, path: Path) -> str:
    """A leaf's name in messages, such as `observation['arm'][0]`."""
    return root + "".join(f"[{key!r}]" for key in path)


def children(space: spaces.Space) -> dict[Any, spaces.Space] | None:
    """The subspaces of a Dict or Tuple by key, or None for any other space."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return None


def is_text(space: spaces.Space) -> bool:
    """Whether it is Gymnasium's Text, or a space of strings such as MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


def without_text(space: spaces.Space) -> spaces.Space:
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict(
        [(key, without_text(item)) for key, item in space.items() if not is_text(item)]
    )


def leaves(space: spaces.Space, root: str, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if (subspaces := children(space)) is not None:
        for key, subspace in subspaces.items():
            yield from leaves(subspace, root, (*path, key))
    elif isinstance(space, LEAF_SPACES):
        yield path, space
    else:
        raise EnvError(
            f"The space of {label(root, path)} is {space}, which is not supported. Use "
            "Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these. "
            "A wrapper in env.wrappers can convert it."
        )


def pick(value: Any, path: Path, root: str) -> Any:
    """The leaf of a nested value."""
    try:
        for key in path:
            value = value[key]
    except (KeyError, IndexError, TypeError):
        raise EnvError(f"{label(root, path)} is missing.") from None
    return value


def nest(space: spaces.Space, values: Iterator[Any]) -> Any:
    """Leaf values, in the order of `leaves`, nested as `space` is."""
    if isinstance(space, spaces.Dict):
        return {key: nest(subspace, values) for key, subspace in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(subspace, values) for subspace in space.spaces)
    return next(values)


def space_to_plain(space: Any) -> dict[str, Any]:
    """A description of lists and numbers, which a checkpoint can hold without pickling."""
    if (subspaces := children(space)) is not None:
        items = [[key, space_to_plain(subspace)] for key, subspace in subspaces.items()]
        return {"type": "Dict" if isinstance(space, spaces.Dict) else "Tuple", "items": items}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "shape": list(space.shape)}
    if isinstance(space, spaces.Box):
        low = _compact(space.low)
        high = _compact(space.high)
        details = {"type": "Box", "low": low, "high": high, "shape": list(space.shape)}
    elif isinstance(space, spaces.Discrete):
        details = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    else:
        details = {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    return details | {"dtype": str(space.dtype)}


def space_from_plain(plain: dict[str, Any]) -> spaces.Space:
    match plain["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_plain(item)) for key, item in plain["items"]])
        case "Tuple":
            return spaces.Tuple(space_from_plain(item) for _, item in plain["items"])
        case "MultiBinary":
            return spaces.MultiBinary(plain["shape"])
        case "Discrete":
            return spaces.Discrete(plain["n"], start=plain["start"], dtype=plain["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(plain["n"], plain["dtype"], start=plain["start"])
    low = np.full(plain["shape"], plain["low"], plain["dtype"])
    high = np.full(plain["shape"], plain["high"], plain["dtype"])
    return spaces.Box(low, high, dtype=plain["dtype"])


def _compact(bound: np.ndarray) -> float | list:
    """One number, if the bound is the same everywhere."""
    return bound.flat[0].item() if len(np.unique(bound)) == 1 else bound.tolist()
