"""Refusing, by the key at fault, a run that cannot fit in memory. Every size is a lower bound."""

import contextlib
import itertools
import math
from collections.abc import Iterator

from pipeline.config.schema import CoreConfig
from pipeline.errors import RunError
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import category_sizes
from pipeline.system.machine import require_memory

# The steps as they came in, stacked, and normalised; then the flags and targets, and the Python
# objects of one step of all envs.
_COPIES, _BYTES_PER_STEP, _BYTES_PER_ROW, _BYTES_PER_ENV = 3, 100, 2_000, 2_000
_BYTES_PER_WEIGHT = 24  # with its gradient, the optimiser's moments, and snapshots
_BYTES_PER_UNIT = 8  # in a minibatch's row: an activation and its gradient
_BYTES_PER_LAYER, _BYTES_PER_EVALUATOR = 10_000, 200_000_000


def check_memory(config: CoreConfig, layout: Layout, ranks: int) -> None:
    collector, evaluator, model = config.collector, config.evaluator, config.model
    step_bytes = _COPIES * (layout.dtype.itemsize + 4 * layout.codec.width) + _BYTES_PER_STEP
    for key, count, each in (
        ("collector.env_num", collector.env_num // ranks, step_bytes + _BYTES_PER_ENV),
        (
            "evaluator.env_num",
            min(evaluator.env_num, evaluator.n_episode),
            step_bytes + _BYTES_PER_ENV,
        ),
        ("evaluator.n_episode", evaluator.n_episode, _BYTES_PER_STEP),
        ("evaluator.workers", evaluator.workers, _BYTES_PER_EVALUATOR),
    ):
        require_memory(count * each, f"{key}={count}", "Lower it.")
    key, steps = f"collector.{collector.size_key}", getattr(collector, collector.size_key)
    needed = steps // ranks * step_bytes + steps // collector.env_num * _BYTES_PER_ROW
    require_memory(needed, f"A rollout with {key}={steps}", f"Lower {key}.")

    sizes = dict(_model_bytes(config, layout))
    require_memory(sum(sizes.values()), "The model", f"Lower {max(sizes, key=sizes.__getitem__)}.")
    rows = config.learner.batch_size
    if config.learner.type == "epochs":
        rows = min(rows, steps)
    row_bytes = layout.dtype.itemsize + _BYTES_PER_UNIT * sum(model.encoder_hidden_size_list)
    require_memory(
        rows // ranks * row_bytes,
        f"A minibatch of {rows:,} rows",
        "Lower learner.batch_size or model.encoder_hidden_size_list.",
    )


@contextlib.contextmanager
def explaining_failed_allocations() -> Iterator[None]:
    """For a run that passes the lower bounds, and still does not fit."""
    try:
        yield
    except RuntimeError as error:
        if "can't allocate memory" not in str(error):  # torch has no class for it on the CPU
            raise
        raise RunError(
            "The run is out of memory. Lower learner.batch_size or the model's sizes, "
            "or give it more memory and resume it."
        ) from error


def _model_bytes(config: CoreConfig, layout: Layout) -> Iterator[tuple[str, int]]:
    """By the key that is most to blame for each part."""
    model, kinds = config.model, {field.kind for field in layout.fields}

    def chain(*sizes: int) -> int:
        return _BYTES_PER_WEIGHT * sum(a * b for a, b in itertools.pairwise(sizes))

    inputs = sum(
        int(category_sizes(field.space).sum())
        if field.kind == "category"
        else math.prod(field.space.shape)
        for field in layout.fields
        if field.kind not in ("image", "window")
        and model.encoder is None
        and model.type != "columns"
    )
    sizes = (inputs or 1, *model.encoder_hidden_size_list)
    yield "model.encoder_hidden_size_list", chain(*sizes)
    if "image" in kinds and model.image_channel_list:
        yield "model.image_channel_list", 9 * chain(1, *model.image_channel_list, *sizes[1:2])
    for name in ("rnn_hidden_size", *["window_hidden_size"] * ("window" in kinds)):
        width = getattr(model, name, None) or 0
        yield f"model.{name}", 3 * chain(width, width)
    for head in ("actor", "critic"):
        width, depth = (getattr(model, f"{head}_head_{x}") for x in ("hidden_size", "layer_num"))
        first, others = (
            chain(sizes[-1], width) * (depth > 0),
            chain(width, width) * max(depth - 1, 0),
        )
        name = "layer_num" if depth > width else "hidden_size"
        yield f"model.{head}_head_{name}", first + others + depth * _BYTES_PER_LAYER
