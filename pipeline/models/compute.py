"""Where a model runs: its device, its threads and torch's other global settings."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.errors import ConfigError
from pipeline.system.messages import logger

LARGE_PARAMETER_COUNT = 500_000


def is_large(model: nn.Module) -> bool:
    """Whether arithmetic outweighs overhead, so that a GPU or more threads would help."""
    convolutional = any(isinstance(module, nn.Conv2d) for module in model.modules())
    return convolutional or sum(p.numel() for p in model.parameters()) > LARGE_PARAMETER_COUNT


def reuse_large_blocks() -> None:
    """Otherwise each large tensor gets fresh pages, which can cost as much as the arithmetic.

    glibc keeps freed blocks up to the size of the largest that it has seen freed, below 32 MB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def choose_device(name: str, model: nn.Module, key: str) -> torch.device:
    """Under torchrun, each rank of a node takes a GPU of its own, or else none does."""
    rank = int(os.environ.get("LOCAL_RANK", 0))
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if name == "cpu" or (name == "auto" and not is_large(model)):
        return torch.device("cpu")
    available = torch.cuda.device_count()
    index = int(name.partition(":")[2] or rank)
    if index < available and (fault := _cuda_fault(index)):  # as with an old driver
        if name != "auto":
            raise ConfigError(f"{key}={name}, but the GPU cannot be used: {fault} Use {key}=cpu.")
        logger.warning(f"The run uses the CPU, as the GPU cannot be used: {fault}")
        return torch.device("cpu")
    if name == "auto" and ranks > available:
        return torch.device("cpu")
    if ":" in name and ranks > 1 and key == "device":
        raise ConfigError(f"{ranks} ranks cannot share device={name}. Use device=cuda.")
    if index >= available:
        raise ConfigError(f"{key}={name}, but torch finds {available} CUDA devices. Use {key}=cpu.")
    return torch.device("cuda", index)


def _cuda_fault(index: int) -> str | None:
    if not torch.cuda.is_available():
        return "torch.cuda.is_available() is false."
    try:
        torch.ones(1, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:  # such as a build of torch with no kernels for this GPU
        return str(error).partition("\n")[0]
    return None


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Idle torch threads spin, and take cores from the envs, so each phase sets its own number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def denormals_flushed() -> Iterator[None]:
    """The moments of unused weights decay into denormal numbers, which are slow on a CPU.

    The setting would reach an in-process env's arithmetic too, so it ends with the update.
    """
    before = sys.float_info.min / 2 == 0  # torch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


@contextlib.contextmanager
def bfloat16_allowed(wanted: bool) -> Iterator[None]:
    """Lets oneDNN round the inputs of products, on a CPU that has bfloat16. Weights stay whole.

    Without AMX it rounds nothing, and is still twice as fast as torch's default on an AMD CPU.
    """
    backends: list[Any] = [torch.backends.mkldnn.matmul, torch.backends.mkldnn.conv]  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    if wanted and torch.cpu.get_capabilities().get("avx512_bf16"):
        for backend in backends:
            backend.fp32_precision = "bf16"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def rounded_if_allowed(inputs: Tensor) -> contextlib.AbstractContextManager:
    """Within `bfloat16_allowed`, layers keep their outputs in bfloat16 too, which is faster."""
    if inputs.is_cpu and torch.backends.mkldnn.conv.fp32_precision == "bf16":  # type: ignore[attr-defined]
        return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
    return contextlib.nullcontext()


@contextlib.contextmanager
def seeded_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Torch's global generator starts from `seed`, and the caller's comes back afterwards."""
    gpus = [device.index] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in (
            torch.default_generator,
            *(torch.cuda.default_generators[i] for i in gpus),
        ):
            generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def torch_for_training() -> Iterator[None]:
    """One thread. What `build_model` sets for a GPU is put back at the end too."""
    deterministic = torch.backends.cudnn.deterministic
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    try:
        with torch_threads(1):
            yield
    finally:
        torch.backends.cudnn.deterministic = deterministic
        if torch.cuda.is_initialized():
            torch.cuda.set_device(gpu)
