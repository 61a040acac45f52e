"""How memory and time grow with steps, envs, ranks and jobs, and how long CartPole takes in all."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.contest import LITTLE_EVALUATION
from benchmarks.measure import measure, print_table, train


def growth() -> Iterator[list[str]]:
    for steps, envs in ((20_480, 64), (204_800, 64), (204_800, 640)):
        sizes = (
            f"max_env_step={steps}",
            f"collector.env_num={envs}",
            f"collector.n_sample={32 * envs}",
        )
        with tempfile.TemporaryDirectory() as folder:
            summary, measured = train(Path(folder), "env=halfcheetah", *sizes, *LITTLE_EVALUATION)
        yield [
            f"{steps:,}",
            str(envs),
            f"{summary['train_seconds']:.1f}",
            f"{measured.peak_megabytes:.0f}",
        ]


def ranks() -> Iterator[list[str]]:
    """One core for each rank."""
    for count in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            torchrun = "-m", "entry.torchrun", f"--nproc-per-node={count}"
            run = "env=ant", "runner=distributed", "env_manager.threads=1", "max_env_step=40960"
            overrides = *run, *LITTLE_EVALUATION, f"hydra.run.dir='{folder}'"
            measure([sys.executable, *torchrun, "-m", "entry.onpolicy", *overrides])
            summary = json.loads(Path(folder, "summary.json").read_text())
        yield [str(count), f"{summary['env_steps'] / summary['train_seconds']:,.0f}"]


def cartpole() -> Iterator[list[str]]:
    seconds = []
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            summary, measured = train(Path(folder), "env=cartpole", f"seed={seed}")
        seconds.append(measured.seconds)
        yield [str(seed), f"{summary['best_return']:.0f}", f"{seconds[-1]:.1f}"]
    yield ["median", "", f"{statistics.median(seconds):.1f}"]


def sweep(jobs: int = 20) -> Iterator[list[str]]:
    """The sweep's process and all below it, at the same point of every fifth job."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["-m", "env=cartpole", "env_manager=subprocess", "max_env_step=2048"]
        words += [f"seed=range({jobs})", f"hydra.sweep.dir='{folder}'"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen([sys.executable, "-m", "entry.onpolicy", *words], **quiet) as process:
            for job in (1, *range(5, jobs + 1, 5)):
                while (
                    process.poll() is None and not Path(folder, f"{job - 1}/metrics.jsonl").exists()
                ):
                    time.sleep(0.01)
                family = [process, *process.children(recursive=True)]
                memory = sum(member.memory_info().rss for member in family) / 1e6
                files = sum(member.num_fds() for member in family)
                yield [str(job), f"{memory:.0f}", str(files), str(len(family) - 1)]


TABLES = {
    "growth": (["HalfCheetah steps", "Envs", "Seconds training", "Peak MB"], growth),
    "ranks": (["Ranks on Ant", "Steps/s"], ranks),
    "cartpole": (["CartPole seed", "Return", "Seconds, whole command"], cartpole),
    "sweep": (["In job", "MB", "File descriptors", "Children"], sweep),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    for name in parser.parse_args().tables:
        header, rows = TABLES[name]
        print_table(header, rows())


if __name__ == "__main__":
    main()
