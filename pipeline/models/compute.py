"""Where a model runs: its device and its threads."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from pipeline.errors import ConfigError

LARGE_PARAMETER_COUNT = 500_000


def is_large(model: nn.Module) -> bool:
    """Whether arithmetic outweighs overhead, so that a GPU or more threads would help."""
    convolutional = any(isinstance(module, nn.Conv2d) for module in model.modules())
    return convolutional or sum(p.numel() for p in model.parameters()) > LARGE_PARAMETER_COUNT


def choose_device(name: str, model: nn.Module, key: str, local_rank: int = 0) -> torch.device:
    available = 0 if name == "cpu" else torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not (local_rank < available and is_large(model))):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or local_rank)
    if index >= available:
        raise ConfigError(f"{key}={name}, but torch finds {available} CUDA devices. Use {key}=cpu.")
    return torch.device("cuda", index)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Idle torch threads spin, and take cores from the envs, so each phase sets its own number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
