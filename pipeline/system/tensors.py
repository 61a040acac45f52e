"""Tensors between our own processes, as arrays: those pickle much faster."""

from typing import Any

import numpy as np
import torch

from pipeline.rl.data import map_leaves


def to_wire(tree: Any) -> Any:
    return map_leaves(tree, torch.Tensor, lambda tensor: tensor.detach().cpu().numpy())


def from_wire(tree: Any) -> Any:
    return map_leaves(tree, np.ndarray, torch.tensor)
