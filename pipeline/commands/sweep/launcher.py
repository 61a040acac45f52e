"""Between Hydra's sweeper and its launcher: only the jobs that have work left are launched."""

import contextlib
import functools
import random
import signal
from collections.abc import Iterator, Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from pipeline.commands.sweep.job_list import Job, JobList
from pipeline.commands.sweep.plan import Sweep, path_override
from pipeline.errors import RunError
from pipeline.system.files import writing
from pipeline.system.messages import logger

_BY_NUMBER = "${hydra.job.num}"


class ContinuingLauncher:
    def __init__(
        self,
        launcher: Launcher,
        sweep: Sweep,
        job_list: JobList,
        loader: ConfigLoader,
        config: DictConfig,
    ) -> None:
        self._launcher = launcher
        self._sweep = sweep
        self._job_list = job_list
        self._loader = loader
        self._config = config
        self._earlier_jobs = list(job_list.jobs)
        self._keeps_failures = sweep.searching and job_list.has_any_finished()
        self._is_numbered = _subdir(config) == _BY_NUMBER

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        """Gives the results of `run_jobs` in the form that Hydra's sweeper takes."""
        results = self.run_jobs(job_overrides, initial_job_idx)
        return [JobReturn(status=JobStatus.COMPLETED, _return_value=value) for value in results]

    def run_jobs(
        self, job_overrides: Sequence[Sequence[str]], first_number: int
    ) -> list[float | None]:
        """Runs the jobs that have work left. Returns each job's objective, or None if it failed."""
        jobs = [
            self._job_list.claim(overrides, functools.partial(self._name_folder, overrides))
            for overrides in job_overrides
        ]
        self._job_list.save()
        results = list(map(self._job_list.result, jobs, job_overrides))
        due = [index for index, result in enumerate(results) if result is None]
        # A search has built on all but its last trials. With other results it would stray.
        if self._keeps_failures and self._earlier_jobs[-1] not in jobs:
            due = [index for index in due if not self._job_list.errors(jobs[index])]
        if due and len(due) < len(jobs):
            logger.info(f"Jobs left to run: {len(due):,} of {len(jobs):,}.")
        lines = [self._prepare(jobs[index], job_overrides[index]) for index in due]
        for index, result in zip(due, self._run(lines, first_number), strict=True):
            results[index] = result
        self._require_none_stopped([jobs[index] for index in due if results[index] is None])
        return results

    def _prepare(self, job: Job, overrides: Sequence[str]) -> list[str]:
        for record in self._job_list.errors(job):
            with writing(record):
                record.unlink()
        return [*overrides, path_override("hydra.sweep.subdir", job.folder)]

    def _run(self, lines: list[list[str]], first_number: int) -> list[float | None]:
        if not lines:
            return []
        state = random.getstate()  # `shuffle` must draw the same, whether or not jobs are run
        with _shielded_from_ctrl_c(self._sweep):
            returns = self._launcher.launch(lines, first_number)
        random.setstate(state)
        return [item.return_value for item in returns]

    def _require_none_stopped(self, without_result: list[Job]) -> None:
        """Ends the sweep if a signal stopped a job, which a search would count as a failure."""
        if stopped := [job.folder for job in without_result if not self._job_list.errors(job)]:
            raise RunError(f"Stopped early in {self._sweep.folder}: {', '.join(stopped)}.")

    def _name_folder(self, overrides: Sequence[str], number: int) -> str:
        if self._is_numbered:
            return str(number)
        config = self._loader.load_sweep_config(self._config, list(overrides))
        config.hydra.job.num = number
        config.hydra.job.id = number
        HydraConfig.instance().set_config(config)
        return str(config.hydra.sweep.subdir)


def _subdir(config: DictConfig) -> object:
    settings = OmegaConf.to_container(config.hydra.sweep, resolve=False)
    assert isinstance(settings, dict)
    return settings["subdir"]


@contextlib.contextmanager
def _shielded_from_ctrl_c(sweep: Sweep) -> Iterator[None]:
    """On Ctrl-C, submitit's local processes would give their jobs one second to save.

    They inherit this thread's mask. We still hear the signal, through another thread.
    """
    if not sweep.submitted or sweep.on_cluster:
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
