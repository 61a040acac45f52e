"""Reading YAML as editors really save it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import ConfigError
from pipeline.system.limits import check_expression, load_yaml, read_limited
from pipeline.system.text import decode
from pipeline.system.validation import leaves, to_plain

_SCALARS = str | bytes | int | float | Path | None


def read_text(path: Path) -> str:
    """The text of a small file, without its BOM or carriage returns."""
    return decode(read_limited(path), source=path).replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path) -> dict[str, Any]:
    """Plain data, in which nothing is interpolated."""
    values = _plain_yaml(read_text(path), path)
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold keys and values, not a list.")
    return {str(key): value for key, value in values.items()}


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Quoted so that `read_yaml` gets back the same types: the text "1e3" stays text."""
    dumper = get_omega_conf_dumper()
    return yaml.dump(to_plain(values), Dumper=dumper, allow_unicode=True, sort_keys=False)


def parse_yaml(text: str, path: Path) -> DictConfig | ListConfig:
    """One of the user's group files, for Hydra."""
    values = _plain_yaml(text, path)
    for _, value in leaves(values):
        if isinstance(value, str) and "${" in value:
            check_expression(value, f"An interpolation in {path}")
    try:
        return OmegaConf.create(values)
    except (OmegaConfBaseException, RecursionError):
        raise _not_a_config(path) from None


def _plain_yaml(text: str, path: Path) -> dict | list:
    try:
        values = to_plain(load_yaml(text, get_yaml_loader(), path))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"{error.problem!s:.200}"
        raise ConfigError(f"{path}{line}: this is not valid YAML ({problem}).") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):  # as for !!int x
        raise _not_a_config(path) from None
    if values is None:
        return {}
    is_plain = all(isinstance(value, _SCALARS) for _, value in leaves(values))
    if not isinstance(values, dict | list) or not is_plain:
        raise _not_a_config(path)
    return values


def _not_a_config(path: Path) -> ConfigError:
    return ConfigError(f"{path} is not a YAML file of keys and values.")
