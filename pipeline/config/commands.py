"""The options of a command other than training: `conf/NAME.yaml` and the user's overrides."""

import sys
import typing
from collections.abc import Sequence
from typing import Any, TypeVar

import hydra
from hydra.core.override_parser.types import Override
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
    hints = typing.get_type_hints(schema)
    lines = [_as_text_where_due(override, hints) for override in parse_overrides(arguments)]
    try:
        with own_hydra():
            values = OmegaConf.to_container(hydra.compose(name, lines), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: read_yaml(path)) from None
    return from_plain(schema, values)


def _as_text_where_due(override: Override, hints: dict[str, Any]) -> str:
    """A sweep's folders are named 0, 1, 2, which Hydra would take for numbers."""
    line = str(override.input_line)
    key, _, value = line.partition("=")
    is_number = type(override.value()) in (int, float)
    return f"{key}='{value}'" if is_number and hints.get(key) in (str, str | None) else line
