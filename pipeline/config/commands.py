"""The options of a command other than training: `conf/NAME.yaml` and the user's overrides."""

import sys
from collections.abc import Sequence
from typing import TypeVar

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.compose import CONF_DIR, own_hydra
from pipeline.config.convert import from_plain
from pipeline.config.explain import explain
from pipeline.config.overrides import parse_overrides
from pipeline.config.yaml_files import read_text, read_yaml

T = TypeVar("T")


def command_options(name: str, schema: type[T], arguments: Sequence[str]) -> T:
    """`--help` prints the YAML file, so its comments are the command's help."""
    path = CONF_DIR / f"{name}.yaml"
    if {"-h", "--help"} & set(arguments):
        print(read_text(path), end="")
        sys.exit(0)
    parse_overrides(arguments)  # for its plainer messages
    try:
        with own_hydra():
            values = OmegaConf.to_container(hydra.compose(name, list(arguments)), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: read_yaml(path)) from None
    return from_plain(schema, values)
