"""What Hydra will do with a command line, worked out before it starts any job."""

import importlib.util
import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from pipeline.config.compose import compose, search_path
from pipeline.config.hydra_state import own_hydra
from pipeline.config.launch import Launch
from pipeline.config.overrides import parse_overrides
from pipeline.errors import ConfigError, missing_extra
from pipeline.system.machine import available_cores

_PLUGINS = {  # the choice, its extra and its module
    "hydra/launcher=joblib": ("joblib", "hydra_joblib_launcher"),
    "hydra/launcher=submitit_local": ("submitit", "hydra_submitit_launcher"),
    "hydra/launcher=submitit_slurm": ("submitit", "hydra_submitit_launcher"),
    "hydra/sweeper=optuna": ("optuna", "hydra_optuna_sweeper"),
}


@dataclass(frozen=True)
class Sweep:
    folder: Path
    cores_per_job: int | None  # None where a scheduler hands them out
    jobs_at_once: int  # on this machine
    submitted: bool  # through submitit: jobs write to log files, and may be requeued
    resuming: bool  # a job may find its own earlier attempt
    searching: bool
    objective: str  # evaluator.metric
    process_id: int  # of the command that started it
    working_folder: Path  # of that command
    settled: tuple[str, ...]  # overrides that hold Hydra to this plan


def with_ready_plugins(words: Sequence[str]) -> list[str]:
    """Hydra's own names for its plugins, turned into our configs for them.

    A file in `conf/hydra` cannot take a plugin's name, and the plain Optuna would minimise.
    """
    for word in words:
        extra, module = _PLUGINS.get(word.replace("=ready_", "="), (None, None))
        if extra and not _is_installed(f"hydra_plugins.{module}"):
            raise missing_extra(word, extra)
    return [word.replace("=", "=ready_") if word in _PLUGINS else word for word in words]


def plan_sweep(overrides: Sequence[str], config_dir: Path | None, resuming: bool = False) -> Sweep:
    with own_hydra():
        loader = GlobalHydra.instance().config_loader()
        overrides = [*overrides, *search_path(config_dir)]
        parser = OverridesParser.create(config_loader=loader)
        parsed = [_parse(parser, line) for line in overrides]
        tree = loader.load_configuration("config", list(overrides), RunMode.MULTIRUN)
        launcher, sweeper = tree.hydra.launcher, tree.hydra.sweeper
        listed = [f"{key}={value}" for key, value in (sweeper.get("params") or {}).items()]
        last = {item.key_or_group: item for item in [_parse(parser, x) for x in listed] + parsed}
        swept = [item for item in last.values() if item.is_sweep_override()]
        searching = "optuna" in sweeper._target_
        jobs = _trials_at_once(sweeper, swept) if searching else _combinations(sweeper, swept)
        folder = _sweep_folder(tree, resuming)
        objective = str(OmegaConf.select(tree, "evaluator.metric", default="return"))
    settled = [f"hydra.sweep.dir={_quoted(str(folder))}"]
    cores, kind = available_cores(), launcher._target_.rpartition(".")[2]
    if kind == "SlurmLauncher" and shutil.which("srun") is None:
        raise ConfigError(
            "Slurm's srun is not on this machine's PATH. Start the sweep on the cluster, or "
            "rehearse it with hydra/launcher=submitit_local."
        )
    at_once = jobs if kind == "LocalLauncher" else 1
    if kind == "JoblibLauncher":
        if launcher.n_jobs == 0:
            raise ConfigError("hydra.launcher.n_jobs cannot be 0. -1 is one job for each core.")
        wanted = launcher.n_jobs if launcher.n_jobs > 0 else max(1, cores + 1 + launcher.n_jobs)
        at_once = min(wanted, jobs)
        settled.append(f"hydra.launcher.n_jobs={at_once}")
    here = kind in ("BasicLauncher", "JoblibLauncher", "LocalLauncher")
    share = max(1, cores // at_once) if here else None
    submitted = "submitit" in launcher._target_
    kinds = submitted, submitted or resuming, searching
    return Sweep(folder, share, at_once, *kinds, objective, os.getpid(), Path.cwd(), tuple(settled))


def job_launches(overrides: Sequence[str], config_dir: Path | None, folder: Path) -> list[Launch]:
    """One run in `folder`, or with `seed=[0,1,2]` one for each seed in a folder of its own."""
    parsed = parse_overrides(overrides)
    seeds = next((item.value() for item in parsed[::-1] if item.key_or_group == "seed"), None)
    if not isinstance(seeds, list):
        launch = compose(overrides, config_dir)
        return [launch if launch.core.resume else replace(launch, run_dir=folder)]
    if not seeds or len(set(map(str, seeds))) < len(seeds):
        raise ConfigError(f"seed={seeds} must list different seeds, such as seed=[0,1,2].")
    others = [str(item.input_line) for item in parsed if item.key_or_group != "seed"]
    return [
        replace(compose([*others, f"seed={seed}"], config_dir), run_dir=folder / f"seed_{seed}")
        for seed in seeds
    ]


def _trials_at_once(sweeper: Any, swept: list[Override]) -> int:
    if not swept and not sweeper.get("custom_search_space") and not sweeper.get("search_space"):
        raise ConfigError(
            "Optuna has nothing to search. Give a key a range, such as "
            "'learner.learning_rate=tag(log,interval(1e-4,3e-3))'."
        )
    if min(sweeper.n_jobs, sweeper.n_trials) < 1:
        raise ConfigError("hydra.sweeper.n_jobs and hydra.sweeper.n_trials must be at least 1.")
    return min(sweeper.n_jobs, sweeper.n_trials)


def _combinations(sweeper: Any, swept: list[Override]) -> int:
    for item in swept:
        if not item.is_discrete_sweep():
            raise ConfigError(f"'{item.input_line}' needs a search: add hydra/sweeper=optuna.")
    count = math.prod(sum(1 for _ in item.sweep_string_iterator()) for item in swept)
    if not count:
        raise ConfigError("The sweep has no jobs: one of its ranges is empty.")
    return min(count, sweeper.get("max_batch_size") or count)


def _sweep_folder(tree: Any, resuming: bool) -> Path:
    HydraConfig.instance().set_config(tree)
    folder = Path(str(OmegaConf.select(tree, "hydra.sweep.dir"))).expanduser().absolute()
    if not resuming and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(
            f"The sweep folder {folder} is already in use. Choose another with hydra.sweep.dir=DIR"
        )
    return folder


def _parse(parser: OverridesParser, line: str) -> Override:
    try:
        return parser.parse_overrides([line])[0]
    except HydraException:
        return parse_overrides([line])[0]  # raises, in plainer words


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
