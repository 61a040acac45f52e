"""Plots Ant's training return against wall time, for us and three peers, each at its own recipe.

Each gets every core for the same seconds, start-up included. Needs a quiet machine.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measure import measure, print_table, train
from benchmarks.peers.environments import peer_python
from pipeline.artifacts.writers.jsonl import read_metrics

PEERS = {"rl_games": "rl_games", "sample_factory": "Sample Factory", "sb3": "Stable-Baselines3"}
EPISODES = 100  # that a point of a curve is the mean of
GOALS = (250, 500, 1000)


def ours(seconds: float) -> np.ndarray:
    """A row for each episode: when it ended, and its return."""
    with tempfile.TemporaryDirectory() as folder:
        summary, measured = train(Path(folder), "evaluator=none", f"max_wall_seconds={seconds}")
        rows = [row for row in read_metrics(Path(folder)) if "train_return" in row]
    outside = measured.seconds - summary["wall_seconds"]  # the interpreter's start and end
    points = [(row["wall_seconds"] + outside, row["train_return"]) for row in rows]
    episodes = np.repeat(points, [row["train_episodes"] for row in rows], axis=0)
    return episodes[episodes[:, 0] <= seconds]


def theirs(peer: str, seconds: float, threads: int, peers: Path) -> np.ndarray:
    python = sys.executable if peer == "sb3" else peer_python(peer, peers)
    with tempfile.TemporaryDirectory() as folder:
        command = python, "-m", "benchmarks.peers.ant", peer, seconds, threads, "--folder", folder
        lines = measure(command).output.splitlines()
    return np.array(json.loads(next(x for x in lines if x.startswith('{"steps_per')))["episodes"])


def smoothed(episodes: np.ndarray) -> np.ndarray:
    means = np.convolve(episodes[:, 1], np.ones(EPISODES) / EPISODES, "valid")
    return np.stack([episodes[EPISODES - 1 :, 0], means], axis=1)


def rows(curves: dict[str, np.ndarray]) -> Iterator[list[str]]:
    for name, curve in curves.items():
        times = [curve[curve[:, 1] >= goal, 0] for goal in GOALS]
        yield [name, *(f"{x[0]:.0f}" if len(x) else "-" for x in times), f"{curve[-1, 1]:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--threads", nargs=3, type=int, default=[1, 1, 1], help="each peer's best")
    parser.add_argument("--peers", type=Path, default=Path("benchmarks/.peers"))
    parser.add_argument("--out", type=Path, default=Path("docs/images/race.png"))
    options = parser.parse_args()
    curves = {"Paceline": smoothed(ours(options.seconds))}
    for (peer, name), threads in zip(PEERS.items(), options.threads, strict=True):
        curves[name] = smoothed(theirs(peer, options.seconds, threads, options.peers))
    print_table(["", *(f"Seconds to {goal}" for goal in GOALS), "At the end"], rows(curves))
    figure = Figure(figsize=(7, 4), dpi=110, layout="tight")
    axes = figure.add_subplot(
        xlabel="wall seconds", ylabel=f"return of the last {EPISODES} episodes"
    )
    for name, curve in curves.items():
        axes.plot(*curve.T, label=name)
    axes.set(title="Ant-v5, PPO, training episodes, seed 0", xlim=(0, options.seconds))
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(options.out)


if __name__ == "__main__":
    main()
