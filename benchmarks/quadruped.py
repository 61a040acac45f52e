"""The quadruped's training return against time, beside rsl_rl's PPO on the same batched task.

Needs `pip install rsl-rl-lib`. Each contestant gets the same cores and seconds, start-up included.
On a machine that is not quiet, set PACELINE_CORES=1 and give `--clock cpu`.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import pipeline
from benchmarks.measure import measure, print_table
from pipeline.system.machine import available_cores

EPISODES = 50  # that a point of a curve is the mean of


class Stopwatch(pipeline.Callback):
    def __init__(self, seconds: float, clock: str) -> None:
        self.seconds = seconds
        self.clock = clock
        self.episodes: list[tuple[float, float]] = []  # when each ended, and its return

    def on_update(self, run, metrics) -> None:
        now = time.process_time()
        if self.clock == "wall":
            now = time.time() - psutil.Process().create_time()
        if now >= self.seconds:
            run.stop()
        elif "train_return" in metrics:
            self.episodes += [(now, metrics["train_return"])] * int(metrics["train_episodes"])


def ours(seconds: float, clock: str) -> dict:
    """Train in this process, whose age then includes the start-up. So it must go first."""
    stopwatch = Stopwatch(seconds, clock)
    with TemporaryDirectory() as folder:
        overrides = ["env=quadruped", "evaluator=none", "env.stop_value=null", "loggers=[]"]
        summary = pipeline.train([*overrides, f"hydra.run.dir={folder}"], callbacks=[stopwatch])
    return {"env_steps": summary["env_steps"], "episodes": stopwatch.episodes}


def theirs(recipe: str, seconds: float, clock: str) -> dict:
    module = "benchmarks.peers.rsl_rl_quadruped"
    output = measure(
        [sys.executable, "-m", module, recipe, seconds, clock, available_cores()]
    ).output
    return json.loads(next(x for x in output.splitlines() if x.startswith('{"env_steps')))


def smoothed(episodes: list) -> np.ndarray:
    times, returns = np.array(episodes).T
    means = np.convolve(returns, np.ones(EPISODES) / EPISODES, "valid")
    return np.stack([times[EPISODES - 1 :], means], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--recipes", nargs="+", default=["mjlab", "ours"], help="for rsl_rl")
    parser.add_argument("--out", type=Path, help="a JSON file for every episode")
    options = parser.parse_args()
    results = {"Paceline": ours(options.seconds, options.clock)}
    for recipe in options.recipes:
        results[f"rsl_rl, recipe: {recipe}"] = theirs(recipe, options.seconds, options.clock)
    if options.out:
        options.out.write_text(json.dumps(results))
    our_curve = smoothed(results["Paceline"]["episodes"])
    rows = []
    for name, result in results.items():
        final = smoothed(result["episodes"])[-1, 1]
        times = our_curve[our_curve[:, 1] >= final, 0]
        reached = f"{times[0]:.0f}" if len(times) else "-"
        rows.append([name, f"{result['env_steps']:,}", f"{final:.0f}", reached])
    print_table(["", "Env steps", "Final return", "Our seconds to that return"], rows)


if __name__ == "__main__":
    main()
