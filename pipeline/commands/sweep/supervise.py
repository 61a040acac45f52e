"""The side of a sweep that stays with the user: what is said before, during and after its jobs."""

import contextlib
import logging
import shlex
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from pipeline.commands.sweep.plan import Sweep, path_override
from pipeline.commands.sweep.process import stop_trainers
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
        with _explaining_plugins(sweep), _saving_on_signals(), _echoing_errors(sweep):
            yield
    except KeyboardInterrupt:
        jobs = " Its Slurm jobs go on until you scancel them." if sweep.on_cluster else ""
        logger.info(f"The sweep has stopped.{jobs} Go on with: {way_on}")
        raise
    except RunError as error:
        raise RunError(f"{error}\nGo on with: {way_on}") from None
    _conclude(sweep, way_on)


@contextlib.contextmanager
def _explaining_plugins(sweep: Sweep) -> Iterator[None]:
    # Its word on a failed trial, that None is no number, would only follow the real cause.
    logging.getLogger("hydra_plugins.hydra_optuna_sweeper").setLevel(logging.ERROR)
    try:
        yield
    except ValueError as error:
        if not (sweep.searching and "No trials are completed" in str(error)):
            raise
        raise RunError("Every trial of the search failed. The errors are above.") from None
    except RuntimeError as error:
        if sweep.searching and "`Study.stop`" in str(error):  # a fault in the plugin
            raise RunError(
                "Optuna's grid sampler cannot sum up when its last trial has failed. The runs are "
                f"all there: paceline compare runs={sweep.folder}"
            ) from None
        if not type(error).__module__.startswith("submitit"):
            raise
        lines = str(error).strip().splitlines()
        cause = " … ".join(dict.fromkeys(lines[:1] + lines[-1:]))
        raise RunError(f"submitit failed: {cause}") from None


def _conclude(sweep: Sweep, way_on: str) -> None:
    folder = sweep.folder
    if sweep.searching:
        result = read_yaml(folder / "optimization_results.yaml")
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
def _saving_on_signals() -> Iterator[None]:
    """A launcher kills its jobs as soon as it hears of the signal, so they save first."""

    def stop(number: int, _: object) -> None:
        for other in before:  # only Ctrl-C may cut the saves short
            signal.signal(
                other, signal.default_int_handler if other == signal.SIGINT else signal.SIG_IGN
            )
        stop_trainers()
        raise Interrupted(number)

    before = {number: signal.signal(number, stop) for number in signals_to_take()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _echoing_errors(sweep: Sweep) -> Iterator[None]:
    """A submitted job cannot reach the terminal, so we watch for its `error.txt`."""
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
    """Each with the time at which it was written, as a job may fail again."""
    found = set()
    with contextlib.suppress(OSError):
        for path in sweep.folder.rglob("error.txt"):
            found.add((path, path.stat().st_mtime_ns))
    return found
