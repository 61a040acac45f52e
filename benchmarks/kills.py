"""Kills short runs at random moments, resumes them, and compares them with uninterrupted ones.

Each run is a real process, forked from this one so that torch is imported only once.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.figure  # noqa: F401 - loaded before the forks
import torch

import pipeline.runners.trainer
from benchmarks.measure import print_table
from entry._command import plain_exits
from pipeline.artifacts.writers.jsonl import read_metrics

SETUPS = list(itertools.product(["base", "subprocess", "batched"], ["serial", "parallel"]))
SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
RUN = [
    "env=hopper",
    "max_env_step=1920",
    "collector.env_num=4",
    "collector.n_sample=64",
    "learner.epoch_per_collect=2",
    "model.encoder_hidden_size_list=[16]",
    "evaluator.n_episode=1",
    "evaluator.every_env_steps=400",
    "checkpoint.every_env_steps=192",
]


def start(*overrides: str) -> multiprocessing.Process:
    def run() -> None:
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 - until the exit
        os.dup2(sys.stderr.fileno(), 2)
        with plain_exits():
            pipeline.train(overrides)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    return process


def run_until(process: multiprocessing.Process, run_dir: Path, rows: int) -> None:
    """Counting rows, not seconds, spreads the kills over the run on any machine."""
    while process.is_alive() and not (
        (run_dir / "config.yaml").exists() and sum(1 for _ in read_metrics(run_dir)) >= rows
    ):
        time.sleep(0.004)


def outcome(run_dir: Path) -> object:
    """The last and the best weights as exact numbers, and the metrics without their times."""
    saved = [torch.load(run_dir / f"checkpoints/{name}.pt") for name in ("last", "best")]
    weights = [{key: item.tolist() for key, item in each["model"].items()} for each in saved]
    return weights, [row | {"wall_seconds": 0} for row in read_metrics(run_dir)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, expected = random.Random(options.seed), {}
    counts: dict[tuple[str, str], collections.Counter] = collections.defaultdict(
        collections.Counter
    )
    with tempfile.TemporaryDirectory() as folder:
        for index, setup in zip(range(options.runs), itertools.cycle(SETUPS)):
            overrides = *RUN, f"env_manager={setup[0]}", f"runner={setup[1]}"
            if setup not in expected:
                whole = Path(folder, "_".join(setup))
                start(*overrides, f"hydra.run.dir='{whole}'").join()
                expected[setup] = outcome(whole)
            run_dir = Path(folder, str(index))
            process = start(*overrides, f"hydra.run.dir='{run_dir}'")
            run_until(process, run_dir, rng.randint(0, 30))
            time.sleep(rng.uniform(0, 0.03))
            if process.is_alive():
                os.kill(process.pid, rng.choice(SIGNALS))
            process.join()
            counts[setup]["stopped"] += not (run_dir / "summary.json").exists()
            (resumed := start(f"resume='{run_dir}'")).join()
            counts[setup]["runs"] += 1
            counts[setup]["same"] += resumed.exitcode == 0 and outcome(run_dir) == expected[setup]
    rows = [
        [*setup, count["runs"], count["stopped"], count["same"]] for setup, count in counts.items()
    ]
    print_table(["Manager", "Runner", "Runs", "Stopped before the end", "Identical"], rows)
    sys.exit(any(count["same"] < count["runs"] for count in counts.values()))


if __name__ == "__main__":
    main()
