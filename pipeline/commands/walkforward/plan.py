"""`walkforward.json`: the windows and seeds of a walk-forward test, and where their runs are."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline.commands.paths import write_files
from pipeline.errors import ConfigError, RunError
from pipeline.system.validation import from_plain

PLAN_FILE, RUNS_FOLDER = "walkforward.json", "runs"


@dataclass(frozen=True)
class Plan:
    windows: list[dict[str, str]]  # the first date of each period
    seeds: list[int]
    settings: dict[str, Any]  # those of training that a resumed run must keep

    def run_folders(self, folder: Path) -> list[list[Path]]:
        """For each window, the run of each seed."""
        count = len(self.seeds)
        return [
            [folder / RUNS_FOLDER / str(window * count + place) for place in range(count)]
            for window in range(len(self.windows))
        ]


def read_plan(folder: Path) -> Plan | None:
    if not (path := folder / PLAN_FILE).is_file():
        return None
    try:
        return from_plain(Plan, json.loads(path.read_bytes()))
    except (OSError, ValueError, ConfigError) as error:
        raise RunError(f"Cannot read {path}: {error}") from None


def begin_or_resume(plan: Plan, folder: Path) -> None:
    if (earlier := read_plan(folder)) is None:
        if folder.is_dir() and any(folder.iterdir()):
            raise ConfigError(f"out: {folder} is already in use. Choose another folder.")
        write_files(folder, {PLAN_FILE: json.dumps(asdict(plan), indent=2).encode() + b"\n"})
        return
    then, now = ({"windows": x.windows, "seeds": x.seeds} | x.settings for x in (earlier, plan))
    if changed := [key for key in then if then[key] != now.get(key)]:
        raise ConfigError(
            f"The walk-forward test in {folder} began with other settings or prices: "
            f"'{changed[-1]}' differs. Give the first command again, or choose another folder."
        )
