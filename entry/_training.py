"""The command line of a training command: one run, a sweep, or one of Hydra's own flags."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pipeline import api
from pipeline.config.compose import CONF_DIR, compose, known_keys, prepare_hydra
from pipeline.config.explain import explain
from pipeline.errors import PacelineError, RunError
from pipeline.messages import say


def train_from_command_line() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    options, rest = parser.parse_known_args()
    config_dir = options.config_dir and options.config_dir.absolute()
    if any(word.startswith(("-", "hydra.mode=")) for word in rest):
        _through_hydra(config_dir, [word for word in rest if "=" in word])
    else:
        api.train(rest, config_dir=config_dir)


def _through_hydra(config_dir: Path | None, overrides: list[str]) -> None:
    def job(_: DictConfig) -> float:
        """Returns the final return, for sweepers that optimise."""
        hydra_config = HydraConfig.get()
        try:
            launch = compose(list(hydra_config.overrides.task), config_dir)
            if launch.config.resume is None:
                launch = replace(launch, run_dir=Path(hydra_config.runtime.output_dir))
            return api.run(launch).get("final_return", 0.0)
        except PacelineError as error:  # Hydra would keep it until the other jobs had ended
            name = " ".join(hydra_config.overrides.task)
            say(f"Error in the job [{name}]: {error}")
            raise RunError(f"The job [{name}] failed; its error is above.") from None

    prepare_hydra()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # let errors through to us, unprinted
    sys.argv[1:] = sorted(sys.argv[1:], key=lambda word: word not in ("-m", "--multirun"))
    try:
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(job)()
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: known_keys(overrides, config_dir)) from None
