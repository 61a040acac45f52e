"""What Hydra will do with a command line, worked out before it starts any job."""

import contextlib
import importlib.util
import itertools
import os
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.commands.sweep.config_files import ConfigFiles
from pipeline.commands.sweep.size import (
    MAX_JOBS,
    combinations_at_once,
    swept_overrides,
    trials_at_once,
)
from pipeline.commands.sweep.trainers import Trainers
from pipeline.config.compose import GROUPS, compose, search_path
from pipeline.config.hydra_state import noting_user_files, own_hydra
from pipeline.config.launch import Launch
from pipeline.config.overrides import as_overrides, check_overrides, parse_overrides
from pipeline.config.sweep_loader import sweep_loader
from pipeline.errors import ConfigError, PacelineError, missing_extra
from pipeline.system.machine import available_cores

RESULTS_FILE = "optimization_results.yaml"
STATE_FOLDER = ".sweep"

_SEARCH = "pipeline.commands.sweep.search.Search"
_SAMPLERS = ("tpe", "random", "grid", "cmaes", "nsgaii")
_PLUGINS = {  # the choice, its extra and its module
    "hydra/launcher=joblib": ("joblib", "hydra_plugins.hydra_joblib_launcher"),
    "hydra/launcher=submitit_local": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
    "hydra/launcher=submitit_slurm": ("submitit", "hydra_plugins.hydra_submitit_launcher"),
    "hydra/sweeper=optuna": ("optuna", "optuna"),
    **{f"hydra/sweeper/sampler={name}": ("optuna", "optuna") for name in _SAMPLERS},
}


@dataclass(frozen=True)
class Sweep:
    folder: Path
    files: ConfigFiles
    cores_per_job: int | None  # None where a scheduler hands them out
    jobs_at_once: int  # on this machine
    submitted: bool  # through submitit: jobs write to log files, and may be requeued
    on_cluster: bool  # and they outlive the command
    searching: bool
    custom_space: bool  # a function of the user's chooses values too
    objective: str  # evaluator.metric
    process_id: int  # of the command that started it
    working_folder: Path  # of that command
    trainers: Trainers
    settled: tuple[str, ...]  # overrides that hold Hydra to this plan
    fixed_keys: frozenset[str]  # those that the command gives one value, for every job
    recipes: tuple[tuple[str, ...], ...]  # for each key, the overrides that can choose other files
    resumed: tuple[str, ...]  # the runs that `resume=` names
    changes: tuple[str, ...] = ()  # overrides for a job that goes on with its own run


def with_ready_plugins(words: Sequence[str]) -> list[str]:
    """Replaces Hydra's names for its plugins with the names of our files in `conf/hydra`.

    Those files cannot take a plugin's name: Hydra would merge them with any installed plugin's.
    """
    for word in words:
        choice = word.replace("=ready_", "=")
        if choice in _PLUGINS:
            extra, module = _PLUGINS[choice]
            if not _is_installed(module):
                raise missing_extra(word, extra)
    return [word.replace("=", "=ready_") if word in _PLUGINS else word for word in words]


def named_folder(overrides: Sequence[str]) -> Path | None:
    """Returns the sweep's folder, if it can be known without the config files, which may change."""
    parsed = parse_overrides([word for word in overrides if word.startswith("hydra.sweep.dir=")])
    if not parsed or "${" in (name := str(parsed[-1].value())):
        return None
    return Path(name).expanduser().absolute()


def path_override(key: str, path: Path | str) -> str:
    [line] = as_overrides({key: str(path)})
    return line


def plan_sweep(overrides: Sequence[str], files: ConfigFiles) -> Sweep:
    check_overrides(overrides)
    if any(word.lstrip("+").startswith("hydra.searchpath=") for word in overrides):
        raise ConfigError("A sweep takes your config files by --config-dir, not hydra.searchpath.")
    with own_hydra(files.conf_dir):
        loader = sweep_loader()
        parser = OverridesParser.create(config_loader=loader)
        words = [*search_path(files.config_dir), *overrides]
        parsed = [_parse(parser, line) for line in overrides]
        tree = loader.load_configuration("config", words, RunMode.MULTIRUN)
        sweeper = tree.hydra.sweeper
        listed = listed_params(sweeper)
        check_overrides(listed)
        parsed = [_parse(parser, line) for line in listed] + parsed
        searching = sweeper._target_ == _SEARCH
        count = trials_at_once if searching else combinations_at_once
        jobs = count(sweeper, parsed)
        HydraConfig.instance().set_config(tree)
        folder = Path(str(tree.hydra.sweep.dir)).expanduser().absolute()
        objective = str(OmegaConf.select(tree, "evaluator.metric", default="return"))
        last = {item.get_key_element(): item for item in parsed}
        recipes = tuple(_recipe(item, files) for item in last.values())
    launcher = tree.hydra.launcher
    kind = launcher._target_.rpartition(".")[2]
    if kind == "SlurmLauncher" and shutil.which("srun") is None:
        raise ConfigError(
            "Slurm's srun is not on this machine's PATH. Start the sweep on the cluster, or "
            "rehearse it with hydra/launcher=submitit_local."
        )
    at_once = _jobs_at_once(kind, launcher, jobs)
    here = kind in ("BasicLauncher", "JoblibLauncher", "LocalLauncher")
    swept_keys = {item.get_key_element() for item in swept_overrides(parsed)}
    return Sweep(
        folder=folder,
        files=files,
        cores_per_job=max(1, available_cores() // at_once) if here else None,
        jobs_at_once=at_once,
        submitted="submitit" in launcher._target_,
        on_cluster=kind == "SlurmLauncher",
        searching=searching,
        custom_space=bool(sweeper.get("custom_search_space")),
        objective=objective,
        process_id=os.getpid(),
        working_folder=Path.cwd(),
        trainers=Trainers(folder / STATE_FOLDER / "trainers", secrets.token_hex(4)),
        settled=(f"hydra.launcher.n_jobs={at_once}",) if kind == "JoblibLauncher" else (),
        fixed_keys=frozenset(last.keys() - swept_keys),
        recipes=recipes,
        resumed=_resumed(last.get("resume")),
    )


def listed_params(sweeper: DictConfig) -> list[str]:
    """Returns `hydra.sweeper.params` as overrides. One that reads a variable stays a reference.

    The jobs would otherwise be handed the variable's value, and would store it.
    """
    if not sweeper.get("params"):
        return []
    params = OmegaConf.to_container(sweeper.params, resolve=False)
    assert isinstance(params, dict)
    lines = []
    for key, written in params.items():
        value = written if "oc.env" in str(written) else sweeper.params[key]
        lines.append(f"{key!s}={value}")
    return lines


def user_files_read(overrides: Sequence[str], config_dir: Path | None) -> set[Path]:
    """Returns the files in `config_dir` that any job will read. Its others may hold secrets."""
    with noting_user_files() as paths:
        sweep = plan_sweep(overrides, ConfigFiles(config_dir))
        if config_dir is None:
            return paths
        recipes = itertools.product(*filter(None, sweep.recipes))
        for recipe in itertools.islice(recipes, MAX_JOBS):
            with contextlib.suppress(PacelineError):  # that job will report it
                compose(recipe, config_dir)
    if sweep.custom_space:
        for group in GROUPS:
            paths.update((config_dir.resolve() / group).rglob("*.yaml"))
    return paths


def job_launches(overrides: Sequence[str], files: ConfigFiles, folder: Path) -> list[Launch]:
    """Composes a job's run in `folder`, or with `seed=[0,1,2]` a run below it for each seed."""
    seeds = _seed_list(overrides)
    if seeds is None:
        launch = compose(overrides, files.config_dir, files.conf_dir)
        return [launch if launch.core.resume else replace(launch, run_dir=folder)]
    others = [word for word in overrides if not _is_seed(word)]
    launches = []
    for seed, run_dir in zip(seeds, run_folders(overrides, folder), strict=True):
        launch = compose([*others, f"seed={seed}"], files.config_dir, files.conf_dir)
        launches.append(replace(launch, run_dir=run_dir))
    return launches


def run_folders(overrides: Sequence[str], folder: Path) -> list[Path]:
    seeds = _seed_list(overrides)
    return [folder] if seeds is None else [folder / f"seed_{seed}" for seed in seeds]


def _seed_list(overrides: Sequence[str]) -> list[object] | None:
    parsed = parse_overrides(list(filter(_is_seed, overrides)))
    if not parsed or not isinstance(seeds := parsed[-1].value(), list):
        return None
    if not seeds or len(set(map(str, seeds))) < len(seeds):
        raise ConfigError(f"seed={seeds} must list different seeds, such as seed=[0,1,2].")
    return seeds


def _is_seed(word: str) -> bool:
    return word.lstrip("+").startswith("seed=")


def _jobs_at_once(kind: str, launcher: DictConfig, jobs: int) -> int:
    if kind == "LocalLauncher":
        return jobs
    if kind != "JoblibLauncher":
        return 1
    if launcher.n_jobs == 0:
        raise ConfigError("hydra.launcher.n_jobs cannot be 0. -1 is one job for each core.")
    if launcher.n_jobs > 0:
        return min(launcher.n_jobs, jobs)
    return min(max(1, available_cores() + 1 + launcher.n_jobs), jobs)


def _recipe(item: Override, files: ConfigFiles) -> tuple[str, ...]:
    """Returns the values of `item` that must be composed to find every file that it can choose.

    That is every option of a group, one value of any other key, and none of a range.
    """
    if not item.is_sweep_override():
        return (str(item.input_line),)
    if not item.is_choice_sweep():
        return ()
    lines = tuple(f"{item.get_key_element()}={value}" for value in item.sweep_string_iterator())
    folders = filter(None, (files.conf_dir, files.config_dir))
    is_group = any((folder / item.key_or_group).is_dir() for folder in folders)
    return lines if is_group else lines[:1]


def _resumed(item: Override | None) -> tuple[str, ...]:
    if item is None or item.value() is None:
        return ()
    if item.is_choice_sweep():
        return tuple(item.sweep_string_iterator())
    return (item.get_value_string(),)


def _parse(parser: OverridesParser, line: str) -> Override:
    try:
        return parser.parse_overrides([line])[0]
    except HydraException:
        return parse_overrides([line])[0]  # raises, in plainer words


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
