"""How a full replay's memory and the time of a sample grow with its size. Needs a quiet machine."""

import functools
import timeit
import tracemalloc

import gymnasium as gym
import numpy as np

from benchmarks.measure import print_table
from pipeline.learners.replay_buffer import ReplayBuffer
from pipeline.spaces.layout import Layout

ENVS, BATCH, NSTEP, CALLS = 32, 256, 3, 200


def row(layout: Layout, size: int) -> list[str]:
    tracemalloc.start()
    replay = ReplayBuffer(layout, ENVS, size, NSTEP, stacked=False)
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    for column in replay.files.columns.values():
        if column.dtype != bool:
            column[:] = 1
    replay.prioritise(np.arange(size), np.ones(size))
    sample = functools.partial(replay.sample, BATCH, np.random.default_rng(0), beta=1)
    seconds = min(timeit.repeat(sample, number=CALLS)) / CALLS
    return [f"{size:,}", f"{megabytes:.0f}", f"{seconds * 1e6:.0f}"]


def main() -> None:
    env = gym.make("HalfCheetah-v5")
    layout = Layout(env.observation_space, env.action_space)
    rows = (row(layout, size) for size in (100_000, 1_000_000, 10_000_000))
    print_table(["HalfCheetah steps", "MB", f"µs to sample {BATCH}"], rows)


if __name__ == "__main__":
    main()
