"""A walk-forward test: a sweep over windows and seeds, and then one backtest."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.commands.backtest.agents import options_class
from pipeline.commands.backtest.command import backtest
from pipeline.commands.backtest.options import BacktestOptions
from pipeline.commands.paths import output_folder
from pipeline.commands.walkforward.options import WalkforwardOptions
from pipeline.commands.walkforward.plan import RUNS_FOLDER, Plan, begin_or_resume
from pipeline.config.compose import compose
from pipeline.config.overrides import as_overrides
from pipeline.config.stored import CHANGEABLE_KEYS, stored_settings
from pipeline.errors import ConfigError
from pipeline.tasks.trading.market import read_for_training
from pipeline.tasks.trading.windows import walk_forward_windows

_SET_HERE = ("seed", "resume", "hydra.run.dir", "hydra.sweep.", "hydra/sweeper", "hydra.sweeper.")


def walkforward(
    config: WalkforwardOptions,
    overrides: Sequence[str],
    config_dir: Path | None,
    sweep: Callable[[list[str]], None],
) -> None:
    """`overrides` are for training, and `sweep` runs a multirun that skips its finished jobs."""
    out, keys = output_folder(config.out, ()), [word.partition("=")[0] for word in overrides]
    if taken := [key for key in keys if key.lstrip("+").startswith(_SET_HERE)]:
        raise ConfigError(f"walkforward sets '{taken[0]}' itself. Its own keys are out and seeds.")
    overrides = [*([] if {"env", "experiment"} & set(keys) else ["env=stocks"]), *overrides]
    values = compose(
        [x for x in overrides if not x.lstrip("+").startswith("hydra")], config_dir
    ).values
    env = values["env"]
    options = options_class(env, "This config").from_keywords({"data": env["data"]} | env["kwargs"])
    dates = read_for_training(options.data, options.reading)["date"].unique().to_numpy()
    windows = walk_forward_windows(dates, options, config.windows, config.rolling)
    free = {*CHANGEABLE_KEYS} - {"max_env_step", "env.data", "learner.learning_rate"}
    settings = {key: value for key, value in stored_settings(values).items() if key not in free}
    begin_or_resume(Plan(windows, list(config.seeds), json.loads(json.dumps(settings))), out)
    for record in (out / RUNS_FOLDER).glob("*/error.txt"):  # those jobs are tried again
        record.unlink()
    choices = (
        "{" + ",".join(f"{key}:'{day}'" for key, day in own.items()) + "}" for own in windows
    )
    folder = as_overrides({"hydra.sweep.dir": str(out / RUNS_FOLDER)})
    seeds = ",".join(map(str, config.seeds))
    sweep([*overrides, *folder, f"++env.kwargs={','.join(choices)}", f"seed={seeds}"])
    backtest(BacktestOptions(str(out), str(out), "best"), overwrite=True)
