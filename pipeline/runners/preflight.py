"""Checks that need no torch, so that a mistake is answered before its slow import."""

import itertools
import os

from pipeline.config.schema import Config, ReplayLearnerConfig, SampleCollectorConfig
from pipeline.errors import ConfigError
from pipeline.spaces.layout import Layout
from pipeline.system.machine import available_memory, require_memory

# Lower bounds: the steps as they came in, stacked, and normalised; then the flags and targets,
# and the Python objects of one step of all envs.
_COPIES, _BYTES_PER_STEP, _BYTES_PER_ROW, _BYTES_PER_ENV = 3, 100, 2_000, 2_000
_BYTES_PER_REPLAY_ROW = 13  # reward, flag and priority


def check_ranks(config: Config) -> int:
    """This process's rank, once we know that the runner suits the way it was launched."""
    ranks = int(os.environ.get("WORLD_SIZE", 0))
    if config.runner.type != "distributed":
        if ranks > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            raise ConfigError("Under torchrun, use runner=distributed.")
        return 0
    if not ranks or "RANK" not in os.environ:
        raise ConfigError(
            "runner=distributed runs under torchrun: "
            "torchrun --nproc-per-node 2 -m entry.onpolicy runner=distributed ..."
        )
    if config.collector.env_num < ranks:
        raise ConfigError(
            f"The {ranks} ranks divide collector.env_num ({config.collector.env_num}) among "
            "them, so it must be at least that many."
        )
    return int(os.environ["RANK"])


def check_memory(config: Config, layout: Layout) -> None:
    collector, model = config.collector, config.model
    step_bytes = _COPIES * (layout.dtype.itemsize + 4 * layout.codec.width) + _BYTES_PER_STEP
    ranks = int(os.environ["WORLD_SIZE"]) if config.runner.type == "distributed" else 1
    for key, count in (
        ("collector.env_num", collector.env_num // ranks),
        ("evaluator.env_num", min(config.evaluator.env_num, config.evaluator.n_episode)),
    ):
        require_memory(count * (step_bytes + _BYTES_PER_ENV), f"{key}={count}", "Lower it.")
    if isinstance(collector, SampleCollectorConfig):
        key, steps, rows = "n_sample", collector.n_sample, collector.rollout_length
    else:
        key, steps, rows = (
            "n_episode",
            collector.n_episode,
            collector.n_episode // collector.env_num,
        )
    needed = steps // ranks * step_bytes + rows * _BYTES_PER_ROW
    require_memory(needed, f"A rollout with collector.{key}={steps}", f"Lower collector.{key}.")
    if isinstance(config.learner, ReplayLearnerConfig):
        _check_replay(config.learner.replay_buffer_size, layout, config.stacked_frames)
    sizes = model.encoder_hidden_size_list
    weights = sum(a * b for a, b in itertools.pairwise(sizes))
    require_memory(16 * weights, "The model", "Shrink model.encoder_hidden_size_list.")


def _check_replay(size: int, layout: Layout, stacked_frames: bool) -> None:
    depths = layout.stack_depths() if stacked_frames else {}
    row_bytes = sum(layout.dtype[key].itemsize // depths.get(key, 1) for key in layout.keys)
    row_bytes += 4 * layout.codec.width + _BYTES_PER_REPLAY_ROW
    fits = int(0.9 * available_memory()) // row_bytes  # the rest of the run needs some too
    remedy = f"learner.replay_buffer_size={fits} would fit."
    require_memory(size * row_bytes, f"A replay of {size:,} steps", remedy)
