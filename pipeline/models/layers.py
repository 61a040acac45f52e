"""Building blocks of networks, initialised orthogonally."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
HIDDEN_GAIN = math.sqrt(2)
POLICY_GAIN = 0.01  # starts every choice near uniform, and every mean near mid-range
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "elu": functools.partial(nn.ELU, inplace=True),
    "relu": functools.partial(nn.ReLU, inplace=True),
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def initialised(layer: Layer, gain: float = HIDDEN_GAIN) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def linear(input_size: int, output_size: int, gain: float = HIDDEN_GAIN) -> nn.Linear:
    return initialised(nn.Linear(input_size, output_size), gain)


class Features(nn.Module):
    """A module that gives `output_size` features for each row."""

    output_size: int


class MLP(nn.Sequential):
    """Hidden layers, each with its activation. With no sizes, it passes its input through."""

    def __init__(
        self, input_size: int, sizes: Sequence[int], activation: str, layer_norm: bool = False
    ) -> None:
        super().__init__()
        for size in sizes:
            self.append(linear(input_size, size))
            if layer_norm:
                self.append(nn.LayerNorm(size))
            self.append(ACTIVATIONS[activation]())
            input_size = size
        self.output_size = input_size
