"""Throws random faults at short runs, resumes them, and compares them with undisturbed ones.

Each run is a real process, forked from this one so that torch is imported only once.
"""

import argparse
import collections
import contextlib
import itertools
import logging
import multiprocessing
import os
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import torch

import pipeline.runners.assembly
from benchmarks.measure import print_table
from entry._command import plain_exits
from pipeline.artifacts.checkpoints import read_best
from pipeline.artifacts.writers.jsonl import read_metrics

SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGKILL"]
ENV_FAULTS = ["raises", "exits", "dies", "hangs"]  # they end episodes, and so change the weights
FAULTS = [*SIGNALS, "two SIGTERMs", "kill in a save", "full disk", "closed pipe", *ENV_FAULTS]
POLICIES = {
    "ppo": ["learner.epoch_per_collect=2"],
    "dqn": [
        "learner.random_collect_size=64",
        "learner.replay_buffer_size=999",
        "learner.replay_ratio=2",
        "learner.batch_size=64",
    ],
}
STEPS_PER_UPDATE, UPDATES_PER_FAULT = 64, 7
RUN = [
    "env=gym",
    "env.id=benchmarks.unreliable:Unreliable-v0",
    "env_manager=subprocess",
    "env_manager.workers=1",
    "+env.eval_kwargs.reliable=true",
    "env_manager.timeout_seconds=2",
    "loggers=[]",
    "collector.env_num=4",
    f"collector.n_sample={STEPS_PER_UPDATE}",
    "model.encoder_hidden_size_list=[16]",
    "evaluator.n_episode=1",
    "evaluator.every_env_steps=100",
    "checkpoint.every_env_steps=192",
]
MARK = "PACELINE_FAULT_RUN"  # in the environment of every process of a run


class Saboteur(pipeline.Callback):
    """Brings about one fault after an update. A signal comes at a random moment after that."""

    def __init__(self, fault: str | None, update: int, delay: float) -> None:
        self._fault, self._left, self._delay = fault, update, delay

    def on_update(self, run: Any, metrics: dict[str, float]) -> None:
        self._left -= 1
        if self._fault == "closed pipe" and self._left <= 0:
            reader, writer = os.pipe()
            os.close(reader)
            os.dup2(writer, 2)
            logging.getLogger("pipeline").info("Nobody reads this.")
        if self._fault in ENV_FAULTS and self._left == -3:  # it has got over the fault
            os.kill(os.getpid(), signal.SIGTERM)
        if self._left or self._fault is None:
            return
        if self._fault in ENV_FAULTS:
            Path("fault").write_text(self._fault)
        elif self._fault == "full disk":  # no file can grow beyond the size of a small checkpoint
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        elif self._fault in ("kill in a save", "two SIGTERMs"):
            self._signal_in_a_save(signal.SIGKILL if "kill" in self._fault else signal.SIGTERM)
        elif self._fault in SIGNALS:
            number = getattr(signal, self._fault)
            signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), number))
            signal.setitimer(signal.ITIMER_REAL, self._delay)

    def _signal_in_a_save(self, number: int) -> None:
        save = torch.save

        def disturbed(contents: Any, file: Any) -> None:
            save(contents, file)
            os.kill(os.getpid(), number)  # with the end of the file still in its buffer

        torch.save = disturbed
        if number == signal.SIGTERM:
            os.kill(os.getpid(), number)


def attempt(folder: Path, overrides: list[str], saboteur: Saboteur) -> int | None:
    def run() -> None:
        os.chdir(folder)
        os.environ[MARK] = str(folder)
        with Path("log").open("w") as log:
            os.dup2(log.fileno(), 2)
        with plain_exits():
            pipeline.train(overrides, callbacks=[saboteur])

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


def survivors(folder: Path) -> int:
    def belongs(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.environ().get(MARK) == str(folder)
        return False

    found = list(filter(belongs, psutil.process_iter()))
    deadline = time.monotonic() + 5
    while (found := list(filter(belongs, found))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return len(found)


def best_return(folder: Path) -> float:
    return (read_best(folder / "run") or {}).get("eval_return", -1)


def outcome(folder: Path) -> object:
    """The last and the best weights as exact numbers, and the metrics without their times."""
    saved = [torch.load(folder / f"run/checkpoints/{name}.pt") for name in ("last", "best")]
    weights = [{key: item.tolist() for key, item in each["model"].items()} for each in saved]
    return weights, [row | {"wall_seconds": 0} for row in read_metrics(folder / "run")]


def disturbed_run(
    folder: Path, overrides: list[str], faults: list[str], rng: random.Random
) -> collections.Counter:
    folder.mkdir()
    count, best = collections.Counter(runs=1), -1.0
    for fault in [*faults, None]:
        if overrides[0] == "resume=run":  # without a restart, an env's fault stops the run
            overrides.append(f"env_manager.max_retry={rng.randint(0, 1)}")
        update = rng.randint(1, 3)
        status = attempt(folder, overrides, Saboteur(fault, update, rng.uniform(1e-4, 0.01)))
        count["faults"] += status != 0  # one that came after the end does not count
        count["lost"] += best_return(folder) < best
        count["left"] += survivors(folder)
        best, overrides = best_return(folder), ["resume=run"]
    count["finished"] = status == 0 and (folder / "run/summary.json").exists()
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--faults-per-run", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, expected = random.Random(options.seed), {}
    steps = STEPS_PER_UPDATE * UPDATES_PER_FAULT * options.faults_per_run
    setups = itertools.cycle(itertools.product(POLICIES, ["serial", "parallel"]))
    counts: dict[tuple[str, str], collections.Counter] = collections.defaultdict(
        collections.Counter
    )
    with tempfile.TemporaryDirectory() as root:
        for index, setup in zip(range(options.runs), setups, strict=False):
            overrides = [*RUN, f"policy={setup[0]}", *POLICIES[setup[0]], f"runner={setup[1]}"]
            overrides += [f"max_env_step={steps}", "hydra.run.dir=run"]
            if setup not in expected:
                disturbed_run(whole := Path(root, "_".join(setup)), overrides, [], rng)
                expected[setup] = outcome(whole)
            reliable = index // 4 % 2 == 0
            kinds = [fault for fault in FAULTS if fault not in ENV_FAULTS * reliable]
            kinds += ENV_FAULTS * (not reliable)
            folder, faults = Path(root, str(index)), rng.choices(kinds, k=options.faults_per_run)
            count = disturbed_run(folder, overrides, faults, rng)
            if not count["finished"]:
                print(faults, (folder / "log").read_text()[-2000:])
            same = reliable and count["finished"] and outcome(folder) == expected[setup]
            counts[setup].update(count, reliable=reliable, same=same)
    columns = {
        "runs": "Runs",
        "faults": "Faults",
        "finished": "Finished",
        "lost": "Best agents lost",
        "left": "Processes left",
        "reliable": "Runs whose env never failed",
        "same": "Of those, identical",
    }
    rows = [[*setup, *(int(count[key]) for key in columns)] for setup, count in counts.items()]
    print_table(["Policy", "Runner", *columns.values()], rows)
    total = sum(counts.values(), collections.Counter())
    sound = total["finished"] == total["runs"] and total["same"] == total["reliable"]
    sys.exit(not sound or total["lost"] + total["left"] > 0)


if __name__ == "__main__":
    main()
