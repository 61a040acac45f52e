"""`walkforward.json`: the windows and seeds of a walk-forward test, and where their runs are."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline.commands.paths import write_files
from pipeline.config.overrides import as_overrides
from pipeline.config.stored import CHANGEABLE_KEYS
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError, RunError
from pipeline.system.validation import from_plain

PLAN_FILE, RUNS_FOLDER = "walkforward.json", "runs"
FREE_KEYS = {*CHANGEABLE_KEYS} - {"max_env_step", "env.data", "learner.learning_rate"}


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


def former_defaults(plan: Plan, folder: Path, overrides: Sequence[str]) -> list[str]:
    """If these overrides began the test in `folder`, those that undo newer releases' defaults."""
    earlier = read_plan(folder)
    if earlier is None:
        return []
    changed = {
        key: value
        for key, value in earlier.settings.items()
        if key in plan.settings and plan.settings[key] != value
        if isinstance(value, int | float | None)  # text could name code
    }
    kept = as_overrides(changed)
    first = _first_overrides(folder) if kept else None
    return kept if first is not None and first - set(kept) == set(overrides) else []


def _first_overrides(folder: Path) -> set[str] | None:
    """Those of training that must stay, from Hydra's record of the sweep."""
    try:
        words = read_yaml(folder / RUNS_FOLDER / "multirun.yaml")["hydra"]["overrides"]["task"]
        given = words[:-2]  # the windows and the seeds come last
        return {word for word in given if word.partition("=")[0] not in FREE_KEYS}
    except (ConfigError, LookupError, TypeError, AttributeError):
        return None


def begin_or_resume(plan: Plan, folder: Path) -> None:
    if (earlier := read_plan(folder)) is None:
        if folder.is_dir() and any(folder.iterdir()):
            raise ConfigError(f"out: {folder} is already in use. Choose another folder.")
        write_files(folder, {PLAN_FILE: json.dumps(asdict(plan), indent=2).encode() + b"\n"})
        return
    then, now = ({"windows": x.windows, "seeds": x.seeds} | x.settings for x in (earlier, plan))
    if changed := [key for key in then if key not in FREE_KEYS and then[key] != now.get(key)]:
        raise ConfigError(
            f"The walk-forward test in {folder} began with other settings or prices: "
            f"'{changed[-1]}' differs. Give the first command again, or choose another folder."
        )
