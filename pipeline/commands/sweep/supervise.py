"""The side of a sweep that stays with the user: what is said before, during and after its jobs."""

import contextlib
import shlex
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from pipeline.commands.sweep.plan import RESULTS_FILE, Sweep, path_override
from pipeline.config.yaml_files import read_text, read_yaml
from pipeline.errors import ConfigError, Interrupted, RunError
from pipeline.system.messages import format_return, logger
from pipeline.system.signals import signals_to_take

_POLL_SECONDS = 2


@contextlib.contextmanager
def supervised(sweep: Sweep, way_on: str) -> Iterator[None]:
    """Raises at the end if a job failed, unless it was one trial of a search.

    `way_on` is the command that continues the sweep.
    """
    cores = f" Cores for each job: {sweep.cores_per_job}." if sweep.cores_per_job else ""
    logs = " The jobs' output is under .submitit there." if sweep.submitted else ""
    logger.info(f"The sweep is in {sweep.folder}.{cores}{logs}")
    logger.info(f"If it is cut short, go on with: {way_on}")  # a kill leaves no time to say so
    try:
        with _explaining_submitit(sweep), _saving_on_signals(sweep), _echoing_errors(sweep):
            yield
    except KeyboardInterrupt:
        jobs = " Its Slurm jobs go on until you scancel them." if sweep.on_cluster else ""
        logger.info(f"The sweep has stopped.{jobs} Go on with: {way_on}")
        raise
    except RunError as error:
        raise RunError(f"{error}\nGo on with: {way_on}") from None
    _conclude(sweep, way_on)


@contextlib.contextmanager
def _explaining_submitit(sweep: Sweep) -> Iterator[None]:
    """Shortens submitit's errors, which quote a job's whole log, to their first and last lines."""
    if not sweep.submitted:
        yield
        return
    from submitit.core.utils import FailedSubmissionError, UncompletedJobError  # needs the extra

    try:
        yield
    except (FailedSubmissionError, UncompletedJobError) as error:
        lines = str(error).strip().splitlines()
        cause = " … ".join(dict.fromkeys(lines[:1] + lines[-1:]))
        raise RunError(f"submitit failed: {cause}") from None


def _conclude(sweep: Sweep, way_on: str) -> None:
    folder = sweep.folder
    if sweep.searching:
        result = read_yaml(folder / RESULTS_FILE)
        best = " ".join(f"{key}={value}" for key, value in result["best_params"].items())
        print(
            f"Best mean final {sweep.objective} {format_return(result['best_value'])}, with {best}"
        )
    runs = path_override("runs", folder)
    if sweep.resumed:
        runs = f"runs=[{','.join(sweep.resumed)}]"
    if sweep.resumed or any(folder.rglob("launch.yaml")):
        print(f"Compare the runs with: paceline compare {shlex.quote(runs)}")
    if failed := sorted(str(path.parent.relative_to(folder)) for path in folder.rglob("error.txt")):
        problem = f"Failed in {folder}: {', '.join(failed)}."
        if not sweep.searching:
            raise RunError(f"{problem}\nTry them again with: {way_on}")
        logger.warning(problem)


@contextlib.contextmanager
def _saving_on_signals(sweep: Sweep) -> Iterator[None]:
    """Has the jobs save before the launcher hears of a signal, as it would kill them at once."""

    def stop(number: int, _: object) -> None:
        for other in before:
            if other == signal.SIGINT:  # only Ctrl-C may cut the saves short
                signal.signal(other, signal.default_int_handler)
            else:
                signal.signal(other, signal.SIG_IGN)
        sweep.trainers.stop()
        raise Interrupted(number)

    before = {number: signal.signal(number, stop) for number in signals_to_take()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _echoing_errors(sweep: Sweep) -> Iterator[None]:
    """Prints each new `error.txt`, as a submitted job cannot reach the terminal."""
    done = threading.Event()

    def watch() -> None:
        last_look = False
        while sweep.submitted and not last_look:
            last_look = done.wait(_POLL_SECONDS)
            for path, written in sorted(_errors(sweep) - seen):
                seen.add((path, written))
                with contextlib.suppress(ConfigError):  # its job has just started again
                    job = path.parent.relative_to(sweep.folder)
                    logger.info(f"Error in job {job}: {read_text(path).strip()}")

    seen = _errors(sweep)
    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _errors(sweep: Sweep) -> set[tuple[Path, int]]:
    """Returns each `error.txt` with the time at which it was written, as a job may fail again."""
    found = set()
    with contextlib.suppress(OSError):
        for path in sweep.folder.rglob("error.txt"):
            found.add((path, path.stat().st_mtime_ns))
    return found
