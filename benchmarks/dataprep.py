"""The built-in agent beside the baseline and random search, on tables that it has never seen.

    python -m benchmarks.dataprep FOLDER

Random search is the same command with the same fits, but draws each operator and column at
random from the valid ones. No time limit applies. docs/dataprep.md says where the tables are from.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import print_table
from pipeline.commands.options import command_options
from pipeline.commands.prepare.command import prepare
from pipeline.commands.prepare.options import PrepareOptions
from pipeline.tasks.dataprep.prepare.search import Propose

CLASSIFICATION = {
    "titanic": ["target=Survived"],
    "credit_approval": ["target=class"],
    "horse_colic": [
        "target=23",
        "ignore=[24,25,26]",
    ],  # these three leak the target
    "eucalyptus": ["target=Utility"],
    "ada_prior": ["target=label"],
    "abalone": ["target=label", "task=classification"],
}
REGRESSION = {"ames_regression": ["target=SalePrice"]}


def at_random(seed: int) -> Propose:
    rng = np.random.default_rng(seed)

    def propose(observation: dict[str, Any]) -> dict[str, Any]:
        masks = observation["action_mask"]
        operator = rng.choice(np.flatnonzero(masks["operator"]))
        return {
            "operator": operator,
            "column": rng.choice(np.flatnonzero(masks["column"][operator])),
        }

    return propose


def scores(arguments: list[str], seed: int) -> list[float]:
    """The test scores of the baseline, random search and the agent, in points."""
    reports = []
    for propose in (at_random(seed), None):
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
            words = [*arguments, f"seed={seed}", "max_seconds=null", f"out='{out}'"]
            with contextlib.redirect_stderr(io.StringIO()):
                reports.append(prepare(command_options("prepare", PrepareOptions, words), propose))
    return [100 * reports[0]["baseline_test_score"], *(100 * r["test_score"] for r in reports)]


def rows(tables: dict[str, list[str]], options: argparse.Namespace) -> Iterator[list[str]]:
    results = []
    for name, settings in tables.items():
        arguments = [f"table='{options.folder / name}.csv'", *settings, *options.overrides]
        splits = np.array([scores(arguments, seed) for seed in options.seeds])
        results.append(splits)
        each = ", ".join(f"{gain:+.1f}" for gain in splits[:, 2] - splits[:, 0])
        yield [name, *(f"{mean:.1f}" for mean in splits.mean(0)), each]
    if len(results) > 1:
        every = np.concatenate(results)
        gains = [_with_error(every[:, 2] - every[:, other]) for other in (0, 1)]
        means = [f"{mean:.2f}" for mean in every.mean(0)]
        yield ["Mean", *means, f"{gains[0]}; over random search {gains[1]}"]


def _with_error(gains: np.ndarray) -> str:
    return f"{gains.mean():+.2f} ± {statistics.stdev(gains) / len(gains) ** 0.5:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], dest="overrides", metavar="KEY=VALUE")
    options = parser.parse_args()
    for metric, tables in (("Accuracy, %", CLASSIFICATION), ("R², %", REGRESSION)):
        header = [metric, "Baseline", "Random search", "Agent", "Agent's gain by split"]
        print_table(header, rows(tables, options))


if __name__ == "__main__":
    main()
