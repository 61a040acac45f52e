"""The `imitate` command. It checks what it can before the slow import of torch."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.artifacts.folder import RunFolder
from pipeline.commands.imitate.options import ImitateOptions
from pipeline.commands.options import python_options
from pipeline.config.compose import compose
from pipeline.config.overrides import as_overrides, parse_overrides
from pipeline.config.reopening import with_clone_settings
from pipeline.envs.factory import env_factories
from pipeline.envs.from_python import MakeEnv
from pipeline.errors import ConfigError
from pipeline.system.messages import format_return
from pipeline.system.status import status
from pipeline.with_env import launch_with_env


def imitate(
    options: ImitateOptions,
    overrides: Sequence[str],
    config_dir: str | Path | None = None,
    make_env: MakeEnv | None = None,
) -> dict[str, Any]:
    """Clone a dataset, and return the run's summary. `overrides` are those of training."""
    given = [item.key_or_group for item in parse_overrides(overrides)]
    if options.resume is None:
        _check_new(options, given, make_env)
        lines = [*overrides, *as_overrides({"hydra.run.dir": options.out})]
    elif overrides or replace(options, resume=None) != python_options(
        "imitate", ImitateOptions, {}
    ):
        raise ConfigError("resume goes on with the run's own settings, and takes no other key.")
    else:
        lines = as_overrides({"resume": options.resume})
    if make_env is None:
        launch = compose(lines, config_dir)
    else:
        launch = launch_with_env(lines, config_dir, make_env)
    if launch.core.env.agents is not None:
        raise ConfigError("imitate clones a single agent, so it does not take env=pettingzoo.")
    if options.resume is None:
        launch = replace(launch, values=with_clone_settings(launch.values, given))

    with RunFolder(launch) as folder:
        with status("trying the env"):
            envs, _ = env_factories(launch.core, make_env)
        with status("loading PyTorch"):
            from pipeline.commands.imitate.run import clone_into
        return clone_into(folder, launch, envs, options)


def describe(summary: dict[str, Any]) -> str:
    text = f"Held-out loss {summary['held_out_loss']:.3g} after {summary['epochs']} epochs."
    if summary["best_return"] is not None:
        text += f" The clone's return is {format_return(summary['best_return'])}, and that of"
        text += f" the dataset {format_return(summary['dataset_return'])}."
    return f"{text} The run is in {summary['run_dir']}"


def _check_new(options: ImitateOptions, given: list[str], make_env: MakeEnv | None) -> None:
    if options.data is None or options.out is None:
        raise ConfigError("Name a dataset and a new run folder: data=MINARI_ID out=DIR")
    if make_env is None and not {"env", "env.id", "experiment"} & set(given):
        raise ConfigError(
            "Name the env as for training, with env=NAME or env.id=ID. The env that a dataset "
            "names is never made."
        )
    out = Path(options.out).expanduser()
    if out.is_dir() and any(out.iterdir()):
        raise ConfigError(
            f"out: {out} is not empty. Choose another, or finish a cloning that was cut short "
            "with resume=DIR alone."
        )
    if "init_from" in given:
        raise ConfigError("imitate starts from new weights, so it takes no init_from.")
