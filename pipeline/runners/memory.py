"""Refusing a run that cannot fit in memory, before the system has to kill it.

The sizes are lower bounds, so a run that passes may still run out.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from pipeline.config.schema import CoreConfig, ModelConfig
from pipeline.errors import ConfigError, RunError
from pipeline.spaces.layout import Layout
from pipeline.system.machine import available_memory, require_memory

if TYPE_CHECKING:  # `check_memory` answers before the slow import of torch
    from torch import nn

_FLOAT_BYTES = 4
_SMALLEST_ENV_BYTES = 1_000  # a few Python objects and a random generator
_SMALLEST_PROCESS_BYTES = 100_000_000  # of one that has imported torch
_TENSORS_PER_PARAMETER = 4  # itself, its gradient and Adam's two moments


def check_memory(config: CoreConfig, layout: Layout, ranks: int) -> None:
    """Refuse counts of envs, steps and layers that are too large, by their keys."""
    collector = config.collector
    evaluator = config.evaluator
    obs_bytes = layout.dtype.itemsize
    env_bytes = obs_bytes + _SMALLEST_ENV_BYTES
    _require(collector.env_num // ranks * env_bytes, "collector.env_num", collector.env_num)
    evaluation_envs = min(evaluator.env_num, evaluator.n_episode)
    _require(evaluation_envs * env_bytes, "evaluator.env_num", evaluator.env_num)
    _require(evaluator.n_episode * _FLOAT_BYTES, "evaluator.n_episode", evaluator.n_episode)
    _require(evaluator.workers * _SMALLEST_PROCESS_BYTES, "evaluator.workers", evaluator.workers)

    steps = getattr(collector, collector.size_key)
    step_bytes = 2 * (obs_bytes + _FLOAT_BYTES * layout.codec.width)  # as played, and as stacked
    _require(steps // ranks * step_bytes, f"collector.{collector.size_key}", steps)

    rows = config.learner.batch_size
    if config.learner.kind == "epochs":  # its minibatches come from one rollout
        rows = min(rows, steps)
    row_bytes = obs_bytes + _FLOAT_BYTES * sum(config.model.encoder_hidden_size_list)
    require_memory(
        rows // ranks * row_bytes,
        f"A minibatch of {rows:,} rows",
        "Lower learner.batch_size or model.encoder_hidden_size_list.",
    )

    # Building billions of layers to count their parameters would take too long.
    for head in ("actor", "critic"):
        layers = getattr(config.model, f"{head}_head_layer_num")
        width = getattr(config.model, f"{head}_head_hidden_size")
        _require((layers - 1) * width**2 * _FLOAT_BYTES, f"model.{head}_head_layer_num", layers)


@contextlib.contextmanager
def counting_parameters(config: ModelConfig) -> Iterator[None]:
    """Refuse a model that is too large to train, while the block builds it.

    A layer registers its parameters before it fills them, and until then they take no memory.
    """
    from torch.nn.modules.module import register_module_parameter_registration_hook
    from torch.nn.parameter import is_lazy

    remedy = f"Lower its sizes, of which the largest is {_largest_size(config)}."
    free_bytes = available_memory()
    total_bytes = 0

    def count(module: "nn.Module", name: str, parameter: "nn.Parameter") -> None:
        nonlocal total_bytes
        if is_lazy(parameter):  # it has no size yet
            return
        total_bytes += _TENSORS_PER_PARAMETER * parameter.nbytes
        if total_bytes > free_bytes:
            require_memory(total_bytes, "Training the model", remedy)

    with register_module_parameter_registration_hook(count):
        try:
            yield
        except RuntimeError as error:
            if not _is_failed_allocation(error):
                raise
            raise ConfigError(f"The model does not fit in memory. {remedy}") from None


@contextlib.contextmanager
def explaining_failed_allocations() -> Iterator[None]:
    """Turn torch's error into advice, for a run that passes the checks and still does not fit."""
    try:
        yield
    except RuntimeError as error:
        if not _is_failed_allocation(error):
            raise
        raise RunError(
            "The run is out of memory. Lower learner.batch_size or the model's sizes, "
            "or give it more memory and resume it."
        ) from error


def _require(needed_bytes: int, key: str, value: int) -> None:
    require_memory(needed_bytes, f"{key}={value}", "Lower it.")


def _is_failed_allocation(error: RuntimeError) -> bool:
    return "can't allocate memory" in str(error)  # torch has no class for it on the CPU


def _largest_size(config: ModelConfig) -> str:
    """The key of the model's largest width or count."""
    sizes = {}
    for name, value in asdict(config).items():
        numbers = value if isinstance(value, list | tuple) else [value]
        sizes[f"model.{name}"] = max((x for x in numbers if type(x) is int), default=0)
    return max(sizes, key=sizes.__getitem__)
