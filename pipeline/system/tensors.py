"""Tensors in nested containers, and on their way to another of our processes."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

Leaf = TypeVar("Leaf")
_SEQUENCES = (list, tuple)


def map_leaves(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """A copy of nested dicts, lists and tuples, with `function` applied to each leaf of `kind`."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {key: map_leaves(item, kind, function) for key, item in tree.items()}
    if isinstance(tree, _SEQUENCES):
        items = [map_leaves(item, kind, function) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    return tree


def leaves_of(tree: Any, kind: type[Leaf]) -> list[Leaf]:
    """List the leaves of `kind` in nested dicts, lists and tuples, in the order of `map_leaves`."""
    if isinstance(tree, kind):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, _SEQUENCES):
        return [leaf for item in tree for leaf in leaves_of(item, kind)]
    return []


def as_arrays(tree: Any) -> Any:
    """For pickling: its tensors travel as arrays, which is much faster, and arrive as tensors."""
    return map_leaves(tree, torch.Tensor, _TensorAsArray)


class _TensorAsArray:
    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.detach().cpu().numpy()

    def __reduce__(self) -> Any:
        return _tensor, (self._array,)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array)  # a copy, as the array may lie in shared memory
