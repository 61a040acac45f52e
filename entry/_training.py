"""The command line of a training command: one run, a sweep, or one of Hydra's own flags."""

import argparse
import os
import sys
from pathlib import Path
from unittest import mock

import hydra
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from pipeline import api
from pipeline.commands.show_config import config_text, help_text
from pipeline.commands.sweep.plan import with_ready_plugins
from pipeline.config.compose import compose, known_keys, search_path
from pipeline.config.explain import explain
from pipeline.config.hydra_state import fresh_hydra
from pipeline.config.overrides import check_overrides
from pipeline.config.parts import CONF_DIR
from pipeline.errors import ConfigError

_MULTIRUN = ("-m", "--multirun", "hydra.mode=MULTIRUN")
_HYDRA_SHOWS = {
    "-c",
    "--cfg",
    "-i",
    "--info",
    "--hydra-help",
    "--version",
    "-sc",
    "--shell-completion",
}


def train_from_command_line(module: str) -> None:
    config_dir, rest = split_config_dir(sys.argv[1:])
    check_overrides(rest)
    words = with_ready_plugins([word for word in rest if word not in (*_MULTIRUN, "-r", "--run")])
    overrides = [word for word in words if "=" in word and not word.startswith("-")]
    try:
        if flags := [word.partition("=")[0] for word in words if word.startswith("-")]:
            _show(flags, words, overrides, config_dir)
        elif set(_MULTIRUN) & set(rest):
            from pipeline.commands.sweep.command import run_sweep  # slow to import

            run_sweep(words, config_dir, [sys.executable, "-m", module])
        elif any(word.startswith(("hydra/launcher=", "hydra/sweeper=")) for word in words):
            raise ConfigError("A launcher or a sweeper acts only on a sweep: add -m.")
        else:
            api.run(compose(words, config_dir), show=print)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: known_keys(overrides, config_dir)) from None


def split_config_dir(arguments: list[str]) -> tuple[Path | None, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    options, rest = parser.parse_known_args(arguments)
    return options.config_dir and options.config_dir.absolute(), rest


def _show(
    flags: list[str], words: list[str], overrides: list[str], config_dir: Path | None
) -> None:
    if {"-h", "--help"} & set(flags):
        print(help_text(overrides, config_dir), end="")
    elif {"-c", "--cfg"} & set(flags) and ("job" in words or "--cfg=job" in words):
        print(config_text(overrides, config_dir), end="")
    elif _HYDRA_SHOWS & set(flags):
        _show_by_hydra(words, config_dir)
    else:
        raise ConfigError(
            f"Unknown flag '{flags[0]}'. Settings are written KEY=VALUE, and your own config "
            "files come in by --config-dir. See --help."
        )


def _show_by_hydra(words: list[str], config_dir: Path | None) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through to us, unprinted
    # Hydra takes overrides only as one unbroken run of words.
    first = next((i for i, word in enumerate(words) if "=" in word and word[0] != "-"), 0)
    sys.argv[1:] = words[:first] + search_path(config_dir) + words[first:]
    # From Python 3.14, argparse refuses a help text that Hydra gives as an object.
    with fresh_hydra(), mock.patch.object(argparse.ArgumentParser, "_check_help", create=True):
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(lambda _: None)()
