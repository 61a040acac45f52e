"""Steps a second beside other libraries and physics alone. Needs a quiet machine.

Contestants take turns, and each figure is a median. Start-up and evaluation are left out for all.
A peer is first tried briefly in each of its env and thread settings, and then runs in its best.
"""

import argparse
import functools
import itertools
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import robot
from benchmarks.measure import measure, print_table, train
from benchmarks.peers.environments import peer_python
from pipeline.system.machine import available_cores

ROLLOUT = 3200
TASKS = {  # Gymnasium's id, and the steps that we time
    "ant": ("Ant-v5", 16 * ROLLOUT),
    "halfcheetah": ("HalfCheetah-v5", 24 * ROLLOUT),
    "bipedalwalker": ("BipedalWalker-v3", 8 * ROLLOUT),
    "robot": (robot.ENV_ID, 16 * ROLLOUT),
}
ENVPOOL_PEERS = {"rl_games": "rl_games", "sample_factory": "Sample Factory"}
PEER_SECONDS = 15
LITTLE_EVALUATION = "evaluator.every_env_steps=null", "evaluator.n_episode=1", "env.stop_value=null"


class Result(NamedTuple):
    steps_per_second: float
    peak_megabytes: float
    learning_share: float | None = None  # the rest is spent collecting, or waiting for that


Contestant = Callable[[], Result]


def ours(*overrides: str) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        summary, measured = train(Path(folder), *overrides, *LITTLE_EVALUATION)
    seconds = summary["train_seconds"]
    share = summary["learn_seconds"] / seconds
    return Result(summary["env_steps"] / seconds, measured.peak_megabytes, share)


def program(*command: object) -> Result:
    measured = measure(command)
    line = next(line for line in measured.output.splitlines() if line.startswith('{"steps_per'))
    return Result(json.loads(line)["steps_per_second"], measured.peak_megabytes)


def best_of(
    name: str, command: Sequence[object], steps: int, envs: Sequence[str], trial: int = ROLLOUT
) -> dict[str, Contestant]:
    settings = list(itertools.product(envs, sorted({1, available_cores()})))
    best = max(settings, key=lambda setting: program(*command, trial, *setting).steps_per_second)
    return {f"{name} ({best[0]} envs, threads: {best[1]})": lambda: program(*command, steps, *best)}


def own_recipe(peer: str, peers: Path) -> dict[str, Contestant]:
    def run(threads: int) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            script = "-m", "benchmarks.peers.ant", peer, PEER_SECONDS, threads, "--folder", folder
            return program(peer_python(peer, peers), *script)

    best = max({1, available_cores()}, key=lambda threads: run(threads).steps_per_second)
    return {f"{ENVPOOL_PEERS[peer]} and EnvPool, own recipe (threads: {best})": lambda: run(best)}


def contestants(task: str, peers: Path, skipped: Sequence[str]) -> dict[str, Contestant]:
    env_id, steps = TASKS[task]
    sb3 = [sys.executable, "-m", "benchmarks.peers.sb3", env_id]
    entries = best_of("Stable-Baselines3", sb3, steps // 3, ["in-process", "subprocess"])
    variants = [["~tuned", "runner=serial"], ["~tuned", "runner=parallel"]]
    if task == "ant":
        variants.append([])
        if "ding" not in skipped:
            ding = [peer_python("ding", peers), Path(__file__).parent / "peers" / "ding_ant.py"]
            entries |= best_of("DI-engine", ding, 3 * ROLLOUT, ["base", "subprocess"])
        for peer in ENVPOOL_PEERS:
            entries |= {} if peer in skipped else own_recipe(peer, peers)
    env = ["env=gym", f"env.id={env_id}", "model=mlp"] if task == "robot" else [f"env={task}"]
    for variant in variants:
        name = f"Paceline `{' '.join(variant)}`" if variant else "Paceline, default command"
        entries[name] = functools.partial(ours, *env, f"max_env_step={steps}", *variant)
    if task in ("ant", "halfcheetah"):
        physics = sys.executable, "-m", "benchmarks.physics", env_id
        entries["Physics alone"] = lambda: program(*physics)
    return entries


def report(env_id: str, entries: dict[str, Contestant], repeats: int) -> None:
    rounds = [[run() for run in entries.values()] for _ in range(repeats)]
    rows, baseline = [], None
    for name, results in zip(entries, zip(*rounds, strict=True), strict=True):
        speed = statistics.median(result.steps_per_second for result in results)
        baseline = baseline or speed
        shares = [result.learning_share for result in results if result.learning_share]
        learning = f"{statistics.median(shares):.0%}" if shares else ""
        memory = f"{max(result.peak_megabytes for result in results):,.0f}"
        rows.append([name, f"{speed:,.0f}", f"{speed / baseline:.2f}", memory, learning])
    print_table([env_id, "Steps/s", "× SB3", "Peak MB", "Time learning"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path("benchmarks/.peers"))
    parser.add_argument("--skip", nargs="+", choices=["ding", *ENVPOOL_PEERS], default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        robot.write_robot(Path(folder))
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, str(Path.cwd())])
        for task in options.tasks:
            report(TASKS[task][0], contestants(task, options.peers, options.skip), options.repeats)


if __name__ == "__main__":
    main()
