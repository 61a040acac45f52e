"""One job of a sweep, wherever its launcher has put it."""

import contextlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from pipeline.commands.sweep.plan import Sweep, job_launches
from pipeline.commands.sweep.process import (
    StoppedError,
    leave_stopping_to,
    objective,
    trainer_process,
)
from pipeline.config.launch import Launch
from pipeline.config.stored import require_same_run
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import PacelineError, RunError
from pipeline.system.files import write_atomically, writing
from pipeline.system.messages import logger, on_console


@on_console()
def run_job(
    sweep: Sweep, overrides: Sequence[str], config_dir: Path | None, folder: Path
) -> float | None:
    """The mean objective of its runs, or None once its failure has been reported.

    Hydra would hold an exception back until the other jobs had ended, and then end the sweep.
    """
    if not sweep.submitted and os.getpid() != sweep.process_id:
        leave_stopping_to(sweep.process_id)
        os.chdir(sweep.working_folder)  # joblib may have kept this worker from an earlier sweep
    name, returns, run_dir = " ".join(overrides), [], folder
    try:
        launches = job_launches(overrides, config_dir, folder)
        with trainer_process(sweep, prefix=f"[{folder.name}] ") as train:
            logger.info(f"Job {folder.name}: {name}")
            for launch in launches:
                run_dir = launch.run_dir
                returns.append(_train_or_resume(launch, train) if sweep.resuming else train(launch))
    except StoppedError:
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


def _train_or_resume(launch: Launch, train: Callable[[Launch], float]) -> float:
    """A run in the job's folder is its own earlier attempt, as the sweep's folder began empty."""
    saved, summary = launch.run_dir / "config.yaml", launch.run_dir / "summary.json"
    if launch.core.resume is not None or not saved.exists():
        return train(launch)
    require_same_run(launch, read_yaml(saved))
    if summary.exists():
        return objective(json.loads(summary.read_text()))
    return train(replace(launch, values=launch.values | {"resume": str(launch.run_dir)}))
