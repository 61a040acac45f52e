"""A walk-forward test: a sweep over windows and seeds, and then one backtest."""

import json
from collections.abc import Sequence
from pathlib import Path

from pipeline.commands.backtest.agents import options_class
from pipeline.commands.backtest.command import backtest
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.commands.paths import output_folder
from pipeline.commands.sweep.command import run_checked_sweep
from pipeline.commands.sweep.config_files import ConfigFiles
from pipeline.commands.sweep.folder import SweepFolder
from pipeline.commands.sweep.size import MAX_JOBS
from pipeline.commands.walkforward.options import WalkforwardOptions
from pipeline.commands.walkforward.plan import (
    FREE_KEYS,
    RUNS_FOLDER,
    Plan,
    begin_or_resume,
    former_defaults,
)
from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.stored import stored_settings
from pipeline.errors import ConfigError
from pipeline.system.validation import to_plain
from pipeline.tasks.trading.market import read_for_training
from pipeline.tasks.trading.windows import walk_forward_windows

_SET_HERE = ("seed", "resume", "hydra.run.dir", "hydra.sweep.", "hydra/sweeper", "hydra.sweeper.")


def walkforward(
    config: WalkforwardOptions, overrides: Sequence[str], config_dir: Path | None
) -> None:
    """`overrides` are for training."""
    out = output_folder(config.out, ())
    keys = [word.partition("=")[0] for word in overrides]
    if taken := [key for key in keys if key.lstrip("+").startswith(_SET_HERE)]:
        raise ConfigError(f"walkforward sets '{taken[0]}' itself. Its own keys are out and seeds.")
    if not {"env", "experiment"} & set(keys):
        overrides = ["env=stocks", *overrides]
    runs = SweepFolder((out / RUNS_FOLDER).absolute())
    files = runs.fixed_files(config_dir) if runs.has_begun() else ConfigFiles(config_dir)
    training = [word for word in overrides if not word.lstrip("+").startswith("hydra")]
    plan = _plan(config, compose(training, files.config_dir, files.conf_dir))
    if len(plan.windows) * len(plan.seeds) > MAX_JOBS:
        raise ConfigError(f"windows and seeds make more than {MAX_JOBS:,} jobs, a sweep's limit.")
    fixed = [word for word in training if word.partition("=")[0] not in FREE_KEYS]
    if kept := former_defaults(plan, out, fixed):
        overrides = [*overrides, *kept]
        plan = _plan(config, compose([*training, *kept], files.config_dir, files.conf_dir))
    begin_or_resume(plan, out)
    windows = ",".join(map(_as_dict, plan.windows))
    seeds = ",".join(map(str, config.seeds))
    changes = [word for word in overrides if word.partition("=")[0] in FREE_KEYS]
    swept = [f"++env.kwargs={windows}", f"seed={seeds}"]
    run_checked_sweep([*overrides, *swept], config_dir, runs.path, changes)
    backtest(BacktestOptions(str(out), str(out), "best"), overwrite=True)


def _plan(config: WalkforwardOptions, launch: Launch) -> Plan:
    env = to_plain(launch.core.env)
    options = options_class(env, "This config").from_keywords({"data": env["data"]} | env["kwargs"])
    dates = read_for_training(options.data, options.reading)["date"].unique().to_numpy()
    windows = walk_forward_windows(dates, options, config.windows, config.rolling)
    settings = stored_settings(launch.values)  # with references, and no variable's value
    fixed = {key: value for key, value in settings.items() if key not in FREE_KEYS}
    return Plan(windows, list(config.seeds), json.loads(json.dumps(fixed)))


def _as_dict(window: dict[str, str]) -> str:
    return "{" + ",".join(f"{key}:'{day}'" for key, day in window.items()) + "}"
