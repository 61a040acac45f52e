"""Reading YAML as editors really save it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import ConfigError
from pipeline.system.text import decode


def read_text(path: Path) -> str:
    """The text of a file, without its BOM or carriage returns."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return decode(data, source=path).replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path) -> dict[str, Any]:
    values = OmegaConf.to_container(parse_yaml(read_text(path), path))
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold keys and values, not a list.")
    return {str(key): value for key, value in values.items()}


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Quoted so that `read_yaml` gets back the same types: the text "1e3" stays text."""
    return OmegaConf.to_yaml(dict(values))


def parse_yaml(text: str, path: Path) -> DictConfig | ListConfig:
    try:
        return OmegaConf.create(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{path}{line}: this is not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError, RecursionError):
        raise ConfigError(f"{path} is not a YAML file of keys and values.") from None
