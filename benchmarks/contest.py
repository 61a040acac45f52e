"""Timing Paceline and its peers in turn, for the benchmarks of speed."""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import measure, print_table, train
from pipeline.config.compose import compose
from pipeline.envs.factory import env_factories
from pipeline.models.build import build_model
from pipeline.models.compile_choice import compile_choice
from pipeline.system.machine import available_cores

LITTLE_EVALUATION = "evaluator.every_env_steps=null", "evaluator.n_episode=1", "env.stop_value=null"
SB3 = "Stable-Baselines3"


class Result(NamedTuple):
    steps_per_second: float
    peak_megabytes: float
    learning_share: float | None = None  # the rest is spent collecting, or waiting for that
    extra_seconds: float = 0.0  # by which the warm-up was slower than the timed steps


Contestant = Callable[[], Result]


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", type=Path, default=Path("benchmarks/.peers"))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the timed steps")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one run of each, and no peers but Stable-Baselines3 and SBX",
    )


def ours(
    *overrides: str, warm_up: int = 0, release: Path | None = None, cache: Path | None = None
) -> Result:
    """Time a run, leaving out its first `warm_up` steps, in which it compiles."""
    variables = {} if cache is None else {"XDG_CACHE_HOME": str(cache)}
    with tempfile.TemporaryDirectory() as folder:
        summary, measured = train(
            Path(folder), *overrides, *LITTLE_EVALUATION, code=release, variables=variables
        )
        lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    if "learner.compile=true" in overrides and not summary["compiled"]:
        sys.exit(f"{' '.join(overrides)} was not compiled:\n{measured.output[-3000:]}")
    seconds = summary["train_seconds"]
    speed = summary["env_steps"] / seconds
    if warm_up:
        speed = _speed_after(warm_up, list(map(json.loads, lines)))
    extra_seconds = seconds - summary["env_steps"] / speed
    share = summary["learn_seconds"] / seconds
    return Result(speed, measured.peak_megabytes, share, extra_seconds)


def _speed_after(warm_up: int, rows: list[dict[str, float]]) -> float:
    """By the wall clock, so logging and saving count. The last evaluation does not."""
    updates = [row for row in rows if row["env_step"] >= warm_up and "eval_return" not in row]
    steps = updates[-1]["env_step"] - updates[0]["env_step"]
    return steps / (updates[-1]["wall_seconds"] - updates[0]["wall_seconds"])


def as_at_full_length(*overrides: str) -> list[str]:
    """Add the choice that `learner.compile=auto` makes for a run of the default length."""
    config = compose(list(overrides)).config
    model = build_model(config, env_factories(config)[0].layout)
    compiles = compile_choice(config, model).compiles
    return [*overrides, f"learner.compile={str(compiles).lower()}"]


def program(*command: object) -> Result:
    measured = measure(command)
    line = next(line for line in measured.output.splitlines() if line.startswith('{"steps_per'))
    return Result(json.loads(line)["steps_per_second"], measured.peak_megabytes)


def best_of(
    name: str, command: Sequence[object], steps: int, envs: Sequence[str], trial: int | None
) -> dict[str, Contestant]:
    """Enter a peer in the env and thread setting that is fastest over `trial` steps.

    With no trial, each setting runs at full length, and the best of those runs is the result.
    """
    settings = list(itertools.product(envs, sorted({1, available_cores()})))
    results = {setting: program(*command, trial or steps, *setting) for setting in settings}
    best = max(settings, key=lambda setting: results[setting].steps_per_second)
    label = f"{name} ({best[0]} envs, threads: {best[1]})"
    if trial is None:
        return {label: lambda: results[best]}
    return {label: lambda: program(*command, steps, *best)}


def report(
    title: str, entries: dict[str, Contestant], repeats: int, baselines: Sequence[str] = (SB3,)
) -> None:
    """Run the entries in turn. Each baseline is how an entry's name begins, and gets a column."""
    results: dict[str, list[Result]] = {name: [] for name in entries}
    for _ in range(repeats):
        for name, run in entries.items():
            results[name].append(run())
    speeds = {
        name: statistics.median(result.steps_per_second for result in runs)
        for name, runs in results.items()
    }
    units = [next(speeds[name] for name in speeds if name.startswith(key)) for key in baselines]
    rows = []
    for name, runs in results.items():
        ratios = [f"{speeds[name] / unit:.2f}" for unit in units]
        memory = f"{max(result.peak_megabytes for result in runs):,.0f}"
        shares = [result.learning_share for result in runs if result.learning_share]
        learning = f"{statistics.median(shares):.0%}" if shares else ""
        rows.append([name, f"{speeds[name]:,.0f}", *ratios, memory, learning])
    ratio_names = [f"× {key}" for key in baselines]
    print_table([title, "Steps/s", *ratio_names, "Peak MB", "Time learning"], rows)


def report_compiling(title: str, overrides: Sequence[str], warm_up: int) -> None:
    """Run one command eagerly, compiled with an empty cache, and compiled with a full one."""
    with tempfile.TemporaryDirectory() as folder:
        cases = {"Eager": "false", "Compiled, empty cache": "true", "Compiled, cached": "true"}
        results = {
            name: ours(*overrides, f"learner.compile={value}", warm_up=warm_up, cache=Path(folder))
            for name, value in cases.items()
        }
    eager = results["Eager"]
    rows = [
        [
            name,
            f"{result.steps_per_second:,.0f}",
            f"{result.extra_seconds:.1f}",
            f"{result.peak_megabytes:,.0f}",
            f"{result.peak_megabytes / eager.peak_megabytes:.2f}",
        ]
        for name, result in results.items()
    ]
    print_table([title, "Steps/s", "Extra seconds at the start", "Peak MB", "× eager MB"], rows)
