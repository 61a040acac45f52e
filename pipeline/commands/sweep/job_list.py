"""`jobs.json`: the jobs that a sweep has handed out. Their folders show how far each has come."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from pipeline.commands.sweep.folder import SweepFolder, lies_within, read_json, write_json
from pipeline.commands.sweep.plan import run_folders
from pipeline.commands.sweep.process import objective
from pipeline.errors import ConfigError, PacelineError


@dataclass(frozen=True)
class Job:
    values: list[str]  # the overrides that tell it from the other jobs
    folder: str


@dataclass(frozen=True)
class _Contents:
    jobs: list[Job]


class JobList:
    """A job is known by its values, as `shuffle` and a search may give them in another order."""

    def __init__(self, folder: SweepFolder, fixed_keys: frozenset[str]) -> None:
        self._root = folder.path
        self._file = folder.state / "jobs.json"
        self._fixed_keys = fixed_keys
        self.jobs: list[Job] = []
        self._by_folder: dict[str, Job] = {}
        self._unclaimed = defaultdict[tuple[str, ...], deque[Job]](deque)
        for job in read_json(self._file, _Contents).jobs if self._file.exists() else ():
            self._add(job)
            self._unclaimed[tuple(job.values)].append(job)
        self._handed_out = list(self.jobs)

    def claim(self, overrides: Sequence[str], name_folder: Callable[[int], str]) -> Job:
        """The job of an earlier command that had these values, or else a new one."""
        values = sorted(x for x in overrides if x.partition("=")[0] not in self._fixed_keys)
        if earlier := self._unclaimed[tuple(values)]:
            return earlier.popleft()
        job = Job(values, name_folder(len(self.jobs)))
        self._add(job)
        return job

    def save(self) -> None:
        write_json(self._file, asdict(_Contents(self.jobs)))
        self._handed_out = list(self.jobs)

    def result(self, job: Job, overrides: Sequence[str]) -> float | None:
        """The mean objective of its runs, if all have finished."""
        if self.errors(job):
            return None
        try:
            runs = run_folders(overrides, self._root / job.folder)
            summaries = [json.loads((run / "summary.json").read_bytes()) for run in runs]
            return fmean(map(objective, summaries))
        except (OSError, ValueError, PacelineError):
            return None

    def errors(self, job: Job) -> list[Path]:
        return self._files(job, "error.txt")

    def has_any_finished(self) -> bool:
        return any(self._files(job, "summary.json") for job in self.jobs)

    def has_nothing_to_keep(self) -> bool:
        """Every job failed before it became a run."""
        jobs = self._handed_out
        return all(self.errors(job) and not self._files(job, "launch.yaml") for job in jobs)

    def _files(self, job: Job, name: str) -> list[Path]:
        folder = self._root / job.folder
        return [*folder.glob(name), *folder.glob(f"seed_*/{name}")]

    def _add(self, job: Job) -> None:
        if not lies_within(job.folder) or not Path(job.folder).parts:
            raise ConfigError(f"hydra.sweep.subdir is '{job.folder}', which is not in the sweep.")
        other = self._by_folder.setdefault(job.folder, job)
        if other.values != job.values:
            raise ConfigError(
                f"hydra.sweep.subdir gives the folder '{job.folder}' to both "
                f"[{' '.join(other.values)}] and [{' '.join(job.values)}]."
            )
        self.jobs.append(job)
