"""The side of a sweep that stays with the user: what is said before, during and after its jobs."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from pipeline.commands.sweep.plan import Sweep
from pipeline.commands.sweep.process import stop_trainers
from pipeline.config.yaml_files import read_text, read_yaml
from pipeline.errors import Interrupted, RunError
from pipeline.system.messages import format_return, logger
from pipeline.system.signals import signals_to_take

_POLL_SECONDS = 2


@contextlib.contextmanager
def supervised(sweep: Sweep) -> Iterator[None]:
    """Raises at the end if a job failed, unless it was one trial of a search."""
    cores = f" Cores for each job: {sweep.cores_per_job}." if sweep.cores_per_job else ""
    logs = " The jobs' output is under .submitit there." if sweep.submitted else ""
    logger.info(f"The sweep is in {sweep.folder}.{cores}{logs}")
    # Its word on a failed trial, that None is no number, would only follow the real cause.
    logging.getLogger("hydra_plugins.hydra_optuna_sweeper").setLevel(logging.ERROR)
    try:
        with _saving_on_signals(), _echoing_errors(sweep):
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
    _conclude(sweep)


def _conclude(sweep: Sweep) -> None:
    folder = sweep.folder
    failed = {path.parent for path in folder.rglob("error.txt")}
    begun = {path.parent for path in folder.rglob("launch.yaml")}
    stopped = {run for run in begun - failed if not (run / "summary.json").exists()}
    if sweep.searching:
        result = read_yaml(folder / "optimization_results.yaml")
        best = " ".join(f"{key}={value}" for key, value in result["best_params"].items())
        print(
            f"Best mean final {sweep.objective} {format_return(result['best_value'])}, with {best}"
        )
    if begun:
        print(f"Compare the runs with: paceline compare runs={folder}")
    problems = [
        f"{what} in {folder}: {', '.join(sorted(str(run.relative_to(folder)) for run in runs))}."
        for what, runs in (("Failed", failed), ("Stopped early", stopped))
        if runs
    ]
    if problems and not sweep.searching:
        raise RunError(" ".join(problems))
    for problem in problems:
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
    done, seen = threading.Event(), set[Path]()

    def watch() -> None:
        last_look = False
        while sweep.submitted and not last_look:
            last_look = done.wait(_POLL_SECONDS)
            for path in sorted(set(sweep.folder.rglob("error.txt")) - seen):
                seen.add(path)
                job = path.parent.relative_to(sweep.folder)
                logger.info(f"Error in job {job}: {read_text(path).strip()}")

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
