"""`-m`: begin a sweep, or go on with the one that the same command began."""

import contextlib
import functools
import random
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import hydra
from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.commands.sweep.config_files import ConfigFiles
from pipeline.commands.sweep.folder import SweepFolder
from pipeline.commands.sweep.job import run_job
from pipeline.commands.sweep.job_list import JobList
from pipeline.commands.sweep.launcher import ContinuingLauncher
from pipeline.commands.sweep.plan import (
    Sweep,
    listed_params,
    named_folder,
    path_override,
    plan_sweep,
    user_files_read,
)
from pipeline.commands.sweep.supervise import supervised
from pipeline.config.compose import search_path
from pipeline.config.hydra_state import fresh_hydra
from pipeline.config.sweep_loader import sweep_loader


def run_sweep(overrides: Sequence[str], config_dir: Path | None, program: Sequence[str]) -> None:
    """Runs a sweep. `program` is the start of the command, to print how to go on with it."""
    path = named_folder(overrides) or plan_sweep(overrides, ConfigFiles(config_dir)).folder
    folder = SweepFolder(path)
    overrides = [word for word in overrides if word.partition("=")[0] != "hydra.sweep.dir"]
    overrides.append(path_override("hydra.sweep.dir", path))
    options = [] if config_dir is None else ["--config-dir", str(config_dir)]
    way_on = shlex.join([*program, "-m", *options, *overrides])
    folder.require_free()
    with _opened(folder, overrides, config_dir):
        folder.require_same_command(overrides, config_dir)
        files = folder.fixed_files(config_dir)
        folder.mention_changes(config_dir)
        with contextlib.chdir(folder.working_folder()):
            _run(plan_sweep(overrides, files), folder, overrides, way_on)


def run_checked_sweep(
    overrides: Sequence[str], config_dir: Path | None, path: Path, changes: Sequence[str]
) -> None:
    """Runs a sweep that the caller knows to be the one in `path`. Resumed runs get `changes`."""
    folder = SweepFolder(path.absolute())
    overrides = [*overrides, path_override("hydra.sweep.dir", folder.path)]
    with _opened(folder, overrides, config_dir):
        sweep = plan_sweep(overrides, folder.fixed_files(config_dir))
        folder.mention_changes(config_dir)
        _run(replace(sweep, changes=tuple(changes)), folder, overrides, "the same command")


@contextlib.contextmanager
def _opened(
    folder: SweepFolder, overrides: Sequence[str], config_dir: Path | None
) -> Iterator[None]:
    """Holds the folder. A new sweep is planned before that is made, so a mistake leaves nothing."""
    used = set() if folder.has_begun() else user_files_read(overrides, config_dir)
    with folder.held():
        if not folder.has_begun():
            folder.begin(overrides, config_dir, used)
        yield


def _run(sweep: Sweep, folder: SweepFolder, overrides: Sequence[str], way_on: str) -> None:
    job_list = JobList(folder, sweep.fixed_keys)
    try:
        with supervised(sweep, way_on):
            _through_hydra(sweep, overrides, job_list, folder.record().seed)
    except Exception:
        if job_list.has_nothing_to_keep():
            folder.withdraw()
        raise


def _through_hydra(sweep: Sweep, overrides: Sequence[str], job_list: JobList, seed: int) -> None:
    """Does what `hydra.main` does for `--multirun`, with our launcher around the chosen one."""
    words = [*search_path(sweep.files.config_dir), *overrides, *sweep.settled]
    with fresh_hydra(), _seeded(seed):
        hydra.initialize_config_dir(str(sweep.files.conf_dir), "paceline", version_base="1.3")
        loader = sweep_loader()
        config = loader.load_configuration("config", words, RunMode.MULTIRUN)
        task_overrides = _raw(config.hydra.overrides.task)
        context = HydraContext(config_loader=loader, callbacks=Callbacks(config))
        context.callbacks.on_multirun_start(config=config, config_name="config")
        job = functools.partial(_job, sweep)
        chosen = Plugins.instance().instantiate_launcher(
            config=config, hydra_context=context, task_function=job
        )
        launcher = ContinuingLauncher(chosen, sweep, job_list, loader, config)
        if sweep.searching:
            from pipeline.commands.sweep.search import Search  # needs the extra

            Search(sweep, config, task_overrides, seed).run(launcher)
        else:
            params = listed_params(config.hydra.sweeper)
            config.hydra.sweeper.params = None  # Hydra would put variables' values into them
            sweeper = Plugins.instance().instantiate_sweeper(
                config=config, hydra_context=context, task_function=job
            )
            sweeper.launcher = launcher  # type: ignore[assignment]
            sweeper.sweep(params + task_overrides)
        context.callbacks.on_multirun_end(config=config, config_name="config")


def _job(sweep: Sweep, _: DictConfig) -> float | None:
    own = HydraConfig.get()
    return run_job(sweep, _raw(own.overrides.task), Path(own.runtime.output_dir))


def _raw(overrides: object) -> list[str]:
    """Returns Hydra's list of overrides as written, with no variable replaced by its value."""
    lines = OmegaConf.to_container(overrides, resolve=False)
    assert isinstance(lines, list)
    return lines


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds `random`, on which Hydra's `shuffle` draws."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)
