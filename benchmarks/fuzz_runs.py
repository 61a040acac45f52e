"""Opens, compares and resumes damaged run folders, and trains from damaged experiment files.

Each must end in a result or a short PacelineError. `--first N --cases 1` repeats case N.
"""

import argparse
import contextlib
import functools
import io
import logging
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

import pipeline
from benchmarks.fuzzing import GOOD, attempt, capped, report
from benchmarks.mutations import mutated
from pipeline.commands.compare.groups import group_runs
from pipeline.commands.compare.runs import find_runs
from pipeline.commands.compare.tables import as_text, group_table, remarks, run_table
from pipeline.system.validation import dotted

EXPERIMENT = b"""# @package _global_
defaults:
  - override /env: cartpole
  - override /env_manager: base
collector: {env_num: 2, n_sample: 16}
learner: {batch_size: 16, learning_rate: 1e-3}
model:
  encoder_hidden_size_list: [8, 8]
evaluator: {env_num: 1}
policy:
  discount_factor: 0.9
"""
# These only set how long a run takes, and a long run is no fault.
SHORT = ["max_env_step=32", "evaluator.n_episode=1", "learner.epoch_per_collect=1", "loggers=[]"]
FILES = ["config.yaml", "launch.yaml", "metrics.jsonl", "summary.json", "checkpoints/best.pt"]
FILES += ["config.yaml", "checkpoints/last.pt", "mine.yaml", "mine.yaml"]
ODD_VALUES = [None, [], {}, [[]], {"a": None}, {1: 2}, "", "???", "${x}", "<x>", -1, 10**40, True]


class StopAtOnce(pipeline.Callback):
    def on_update(self, run: object, metrics: object) -> None:
        run.stop()


def with_an_odd_value(data: bytes, rng: random.Random) -> bytes:
    """Still valid YAML, so that the checks behind the parser are reached."""
    values = yaml.safe_load(data)
    *sections, name = rng.choice([*values, *dotted(values)]).split(".")
    functools.reduce(dict.get, sections, values)[name] = rng.choice(ODD_VALUES)
    return yaml.safe_dump(values, sort_keys=False).encode()


def compare() -> None:
    runs = find_runs(["run"])
    for env_id, groups in (by_env := group_runs(runs)).items():
        as_text(env_id, group_table(groups), remarks(groups))
    as_text("", run_table(runs, by_env))


def train(folder: str) -> None:
    overrides = ["experiment=mine", *SHORT, f"hydra.run.dir={folder}"]
    pipeline.train(overrides, "conf", callbacks=[StopAtOnce()])


def outcome(seed: int, case: int) -> str:
    rng = random.Random(f"{seed} {case}")
    name = rng.choice(FILES)
    damage = with_an_odd_value if name.endswith(".yaml") and rng.random() < 0.6 else mutated
    shutil.rmtree("run", ignore_errors=True)
    if name == "mine.yaml":
        Path("conf/experiment/mine.yaml").write_bytes(damage(EXPERIMENT, rng))
        return attempt(lambda: train("run"))
    shutil.copytree("sound", "run")
    Path("run", name).write_bytes(damage(Path("run", name).read_bytes(), rng))
    outcomes = [
        attempt(compare),
        attempt(lambda: pipeline.load_agent("run")),
        attempt(lambda: pipeline.evaluate("run", checkpoint="last", n_episode=1)),
        attempt(lambda: pipeline.train(["resume=run"], callbacks=[StopAtOnce()])),
    ]
    return next((item for item in outcomes if item not in GOOD), outcomes[-1])


def fuzz(seed: int, cases: range) -> Iterator[tuple[int, str]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("conf/experiment").mkdir(parents=True)
        Path("conf/experiment/mine.yaml").write_bytes(EXPERIMENT)
        train("sound")
        pipeline.evaluate("sound", n_episode=1)  # so that every import is done before the cap
        with contextlib.redirect_stderr(io.StringIO()):
            yield from capped(functools.partial(outcome, seed), cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    report(fuzz(options.seed, range(options.first, options.first + options.cases)))


if __name__ == "__main__":
    main()
