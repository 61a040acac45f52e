"""Reading and writing YAML files as plain data."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader
from yaml.reader import Reader, ReaderError

from pipeline.errors import ConfigError
from pipeline.system.limits import load_yaml, read_limited
from pipeline.system.text import decode
from pipeline.system.validation import leaves, to_plain

Values = dict[str, Any]
_SCALARS = str | bytes | int | float | Path | None


def read_text(path: Path) -> str:
    """Return the text of a small file other than YAML, without its BOM or carriage returns."""
    return decode(read_limited(path), source=path).replace("\r\n", "\n").replace("\r", "\n")


def read_yaml(path: Path) -> Values:
    """Return a file's keys and values. Nothing is interpolated."""
    values = parse_yaml(yaml_text(path), path)
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold keys and values, not a list.")
    return {str(key): value for key, value in values.items()}


def dump_yaml(values: Mapping[str, Any]) -> str:
    """Write YAML from which `read_yaml` gets back the same types: the text "1e3" stays text."""
    dumper = get_omega_conf_dumper()
    return yaml.dump(to_plain(values), Dumper=dumper, allow_unicode=True, sort_keys=False)


def yaml_text(path: Path) -> str:
    """Decode a file as PyYAML does: as UTF-8, or as UTF-16 if it begins with that BOM."""
    data = read_limited(path)
    try:
        encoding = str(Reader(data).encoding)
    except ReaderError:
        raise ConfigError(
            f"{path} is not UTF-8 text, or has a control character. Save it as UTF-8."
        ) from None
    return data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")


def parse_yaml(text: str, path: Path) -> Values | list[Any]:
    """Return the data in a file's text, as a copy that the caller may change."""
    return to_plain(_parsed(text, path))


@functools.lru_cache(maxsize=256)  # PyYAML is slow, and each launch reads the same files
def _parsed(text: str, path: Path) -> Values | list[Any]:
    try:
        values = to_plain(load_yaml(text, get_yaml_loader(), path))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"{error.problem!s:.200}"
        raise ConfigError(f"{path}{line}: this is not valid YAML ({problem}).") from None
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):  # as for !!int x
        raise not_a_config(path) from None
    if values is None:
        return {}
    is_plain = all(isinstance(value, _SCALARS) for _, value in leaves(values))
    if not isinstance(values, dict | list) or not is_plain:
        raise not_a_config(path)
    return values


def not_a_config(path: Path) -> ConfigError:
    return ConfigError(f"{path} is not a YAML file of keys and values.")
