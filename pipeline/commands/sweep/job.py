"""One job of a sweep, wherever its launcher has put it."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

import filelock

from pipeline.commands.sweep.folder import locked
from pipeline.commands.sweep.plan import STATE_FOLDER, Sweep, job_launches, path_override
from pipeline.commands.sweep.process import (
    JobStopped,
    end_with,
    ignore_stop_signals,
    objective,
    trainer_process,
)
from pipeline.commands.sweep.scheduler import saving_for_scheduler
from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.own_runs import mark_as_own
from pipeline.errors import PacelineError, RunError
from pipeline.system.files import write_atomically, writing
from pipeline.system.messages import logger, on_console


@on_console()
def run_job(sweep: Sweep, overrides: Sequence[str], folder: Path) -> float | None:
    """Trains a job's runs and returns their mean objective, or None if it stopped or failed.

    A failure is reported here. Hydra would hold an exception back until the other jobs had ended,
    and then end the sweep.
    """
    name = " ".join(overrides)
    returns = []
    run_dir = folder
    try:
        with _as_launched(sweep), _alone(sweep, folder):
            launches = job_launches(overrides, sweep.files, folder)
            with trainer_process(sweep, prefix=f"[{folder.name}] ") as train:
                logger.info(f"Job {folder.name}: {name}")
                for launch in launches:
                    run_dir = launch.run_dir
                    returns.append(_train_or_resume(launch, train, sweep.changes))
    except JobStopped:
        return None
    except PacelineError as error:
        logger.info(f"Error in job {folder.name} [{name}]: {error}")
        # A resumed run has its folder elsewhere, and the sweep must know of the failure too.
        record = (run_dir if run_dir.is_relative_to(folder) else folder) / "error.txt"
        if not record.exists():
            with contextlib.suppress(RunError), writing(record):
                record.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(record, f"{error} [{name}]\n".encode(errors="replace"))
        return None
    return fmean(returns)


def _as_launched(sweep: Sweep) -> contextlib.AbstractContextManager[None]:
    """Settles who stops this job, and how."""
    if sweep.submitted:
        if not sweep.on_cluster:
            end_with(sweep.process_id)
        return saving_for_scheduler(sweep.trainers, sweep.on_cluster)
    if os.getpid() != sweep.process_id:
        ignore_stop_signals()
        end_with(sweep.process_id)
        os.chdir(sweep.working_folder)  # joblib may have kept this worker from an earlier sweep
    return contextlib.nullcontext()


@contextlib.contextmanager
def _alone(sweep: Sweep, folder: Path) -> Iterator[None]:
    """Holds the job's lock, as the job that an earlier command submitted may still be at work."""
    name = hashlib.sha256(os.fsencode(os.path.relpath(folder, sweep.folder))).hexdigest()
    path = sweep.folder / STATE_FOLDER / "locks" / name[:16]
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(path, wait=False))
        except filelock.Timeout:
            logger.info(f"Job {folder.name} is under way in another process. Waiting for it.")
            stack.enter_context(locked(path, wait=True))
        yield


def _train_or_resume(
    launch: Launch, train: Callable[[Launch], float], changes: Sequence[str] = ()
) -> float:
    """Trains a run, or resumes the job's earlier attempt with the config that it began with."""
    if launch.core.resume is not None or not (launch.run_dir / "config.yaml").exists():
        return train(launch)
    with contextlib.suppress(FileNotFoundError, ValueError):
        return objective(json.loads((launch.run_dir / "summary.json").read_bytes()))
    mark_as_own(launch.values)  # the user has just asked for it, perhaps on another machine
    return train(compose([path_override("resume", launch.run_dir), *changes]))
