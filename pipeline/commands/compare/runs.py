"""Finding run folders, and reading what each has so far."""

import glob
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.artifacts.env_function import saved_description
from pipeline.artifacts.writers.jsonl import METRICS_FILE, is_number, read_metrics
from pipeline.config.stored import run_settings
from pipeline.config.yaml_files import read_text
from pipeline.envs.identity.attributes import Facts
from pipeline.errors import ConfigError, PacelineError

# A sweep's job that failed before it began has only its error.
_MARKS = {"launch.yaml", METRICS_FILE, "error.txt"}
_LARGEST_METRICS = 10**9
_LONGEST_LINE = 10**7


@dataclass
class Run:
    name: str
    status: Literal["finished", "unfinished", "failed", "unreadable"] = "unfinished"
    note: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # under dotted keys
    summary: dict[str, Any] = field(default_factory=dict)
    env_facts: Facts = field(default_factory=dict)  # of an env from Python
    series: dict[str, np.ndarray] = field(default_factory=dict)  # rows of step, seconds and value

    @property
    def env_steps(self) -> float | None:
        return max((rows[-1, 0] for rows in self.series.values()), default=None)

    def final(self, name: str) -> float | None:
        """`return`, or a key of `info`. A run with no evaluator has only its training episodes."""
        if name == "return":
            value = self.summary.get("train_return", self.summary.get("final_return"))
            return value if is_number(value) else None
        if name == self.metric and "final_metric" in self.summary:
            value = self.summary["final_metric"]
            return value if is_number(value) else None
        rows = self.series.get(f"eval_info/{name}")
        if rows is None:
            return None
        evaluations = [self.series.get(key, rows) for key in ("eval_return", "eval_failed")]
        is_stale = rows[-1, 0] < max(series[-1, 0] for series in evaluations)
        return None if is_stale else float(rows[-1, 2])

    @property
    def metric(self) -> str:
        """`return`, or the key of `info` that the run went by."""
        name = str(self.settings.get("evaluator.metric", "return"))
        return "return" if name == "eval_return" else name.removeprefix("eval_info/")


def find_runs(names: Sequence[str]) -> list[Run]:
    """A run that is named twice counts once."""
    folders: dict[Path, Path] = {}
    for name in names:
        path = Path(name).expanduser()
        roots = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
        if not roots:
            raise ConfigError(f"runs: there is no folder {name}.")
        found = [folder for root in roots for folder in _run_folders(root)]
        if not found:
            raise ConfigError(f"runs: {name} is not a run folder, and holds none.")
        folders = {folder.resolve(): folder for folder in found} | folders
    return [_read(folder) for folder in sorted(folders.values(), key=_in_job_order)]


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        if _MARKS & set(files):
            yield Path(folder)
        inner[:] = [name for name in inner if not name.startswith(".")]


def _in_job_order(folder: Path) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in folder.parts]


def _read(folder: Path) -> Run:
    """One damaged run must not hide the others."""
    run = Run(str(folder))
    error, summary = folder / "error.txt", folder / "summary.json"
    try:
        if error.exists():
            lines = read_text(error).strip().splitlines() or [""]
            run.status, run.note = "failed", " … ".join(dict.fromkeys([lines[0], lines[-1]]))
            if not (folder / "config.yaml").exists():
                return run
        settings = run_settings(folder)
        if not {"seed", "env.id", "policy.type"} <= settings.keys():
            raise ConfigError("config.yaml is not the config of a run.")
        run.settings, (run.series, skipped) = settings, _read_series(folder)
        run.env_facts = saved_description(folder)
        if summary.exists() and not error.exists():
            run.summary, run.status = _read_summary(summary), "finished"
            if skipped or not run.series:  # only a run that was killed has a line cut short
                run.note = f"some or all of {METRICS_FILE} cannot be read"
    except (PacelineError, OSError) as fault:
        run.status, run.note = "unreadable", str(fault)
    return run


def _read_summary(path: Path) -> dict[str, Any]:
    try:
        summary = json.loads(read_text(path))
    except (ValueError, RecursionError):
        summary = None
    scores, sizes = ("final_return", "best_return"), ("env_steps", "wall_seconds")
    if not (
        isinstance(summary, dict)
        and all(is_number(summary.get(key)) for key in sizes)
        and all(
            key in summary and (summary[key] is None or is_number(summary[key])) for key in scores
        )
    ):
        raise ConfigError(
            f"summary.json is damaged: it needs numbers under {', '.join(scores + sizes)}."
        )
    return summary


def _read_series(folder: Path) -> tuple[dict[str, np.ndarray], int]:
    """Also returns how many lines were of no use."""
    points, path = defaultdict(list), folder / METRICS_FILE
    skipped = _count_lines(path) if path.exists() else 0
    for row in read_metrics(folder):
        when, skipped = (row.pop("env_step"), row.pop("wall_seconds")), skipped - 1
        for key, value in row.items():
            points[key].append((*when, value))
    return {key: np.array(sorted(rows), float) for key, rows in points.items()}, skipped


def _count_lines(path: Path) -> int:
    """Refuses what could not be read in reasonable time."""
    if not path.is_file() or path.stat().st_size > _LARGEST_METRICS:
        raise ConfigError(f"{METRICS_FILE} is not a file of at most {_LARGEST_METRICS:,} bytes.")
    count = 0
    with path.open("rb") as file:
        while line := file.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise ConfigError(f"{METRICS_FILE} has a line of over {_LONGEST_LINE:,} bytes.")
            count += bool(line.strip())
    return count
