"""Running a command while watching its memory, and printing tables."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil


class Measured(NamedTuple):
    output: str
    seconds: float
    peak_megabytes: float  # resident, summed over the process and all its children


def measure(
    command: Sequence[object],
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> Measured:
    """Run a command in `folder`, with more environment `variables`."""
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            list(map(str, command)),
            stdout=log,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env={**os.environ, **(variables or {})},
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):  # a child has just ended
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output[-3000:]}")
    return Measured(output, time.monotonic() - started, peak / 1e6)


def train(
    run_dir: Path,
    *overrides: str,
    code: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> tuple[dict[str, Any], Measured]:
    """Run Paceline's own command, or that of the release in `code`. Returns its summary too."""
    command = [sys.executable, "-m", "entry.onpolicy", *overrides, f"hydra.run.dir='{run_dir}'"]
    measured = measure(command, code, variables)  # `-m` looks in the working folder first
    return json.loads((run_dir / "summary.json").read_text()), measured


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, row by row as the results come in."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
