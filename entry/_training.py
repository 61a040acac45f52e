"""The command line of a training command: one run, a sweep, or a flag that only prints."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from pipeline import api
from pipeline.commands.show_config import config_text, help_text
from pipeline.commands.sweep.plan import with_ready_plugins
from pipeline.config.compose import compose, known_keys, search_path
from pipeline.config.explain import explain
from pipeline.config.hydra_state import own_hydra
from pipeline.config.layers import PRIMARY
from pipeline.config.overrides import check_overrides
from pipeline.errors import ConfigError

_MULTIRUN_MODE = "hydra.mode=MULTIRUN"
_INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class _Parser(argparse.ArgumentParser):
    """Takes `--config-dir`, and reports a mistake as the commands do."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("--config-dir", "-cd", type=lambda name: Path(name).absolute())

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See --help.")


def train_from_command_line(module: str, arguments: Sequence[str]) -> None:
    """Do what the arguments ask. `module` is the command, which a sweep names in its messages."""
    check_overrides(arguments)
    flags, words = _split_flags(arguments)
    config_dir = flags.config_dir
    overrides = with_ready_plugins([word for word in words if word != _MULTIRUN_MODE])
    try:
        if flags.help:
            print(help_text(config_dir), end="")
        elif flags.cfg == "job":
            print(config_text(overrides, config_dir), end="")
        elif flags.cfg or flags.info:
            _show_by_hydra(flags, [*search_path(config_dir), *overrides])
        elif flags.multirun or _MULTIRUN_MODE in words:
            from pipeline.commands.sweep.command import run_sweep  # slow to import

            run_sweep(overrides, config_dir, [sys.executable, "-m", module])
        elif any(word.startswith(("hydra/launcher=", "hydra/sweeper=")) for word in overrides):
            raise ConfigError("A launcher or a sweeper acts only on a sweep: add -m.")
        else:
            api.run(compose(overrides, config_dir), show=print)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: known_keys(overrides, config_dir)) from None


def split_config_dir(arguments: Sequence[str]) -> tuple[Path | None, list[str]]:
    """Return the folder that `--config-dir` names, and the other arguments."""
    flags, rest = _Parser().parse_known_args(arguments)
    return flags.config_dir, rest


def _split_flags(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the flags, which are spelt as Hydra's own, and the overrides."""
    parser = _Parser()
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--cfg", "-c", choices=("job", "hydra", "all"))
    parser.add_argument("--package", "-p")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=_INFO_TOPICS)
    flags, words = parser.parse_known_args(arguments)
    for word in words:
        if word.startswith("-"):
            raise ConfigError(
                f"Unknown flag '{word.partition('=')[0]}'. Settings are written KEY=VALUE, and "
                "your own config files come in by --config-dir. See --help."
            )
    return flags, words


def _show_by_hydra(flags: argparse.Namespace, overrides: list[str]) -> None:
    with own_hydra():
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        if flags.cfg:
            hydra.show_cfg(PRIMARY, overrides, flags.cfg, flags.package, flags.resolve)
        else:
            hydra.show_info(flags.info, PRIMARY, overrides)
