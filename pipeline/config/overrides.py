"""Hydra's override grammar, for one run."""

import numbers
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from pipeline.config.references import escaped
from pipeline.errors import ConfigError
from pipeline.system.limits import MAX_DEPTH, LimitError, check_expression, check_size

MAX_OVERRIDES = 1000
MAX_TOTAL_LENGTH = 128_000
PLAIN_TEXT = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_/][\w/.:-]*", re.ASCII | re.IGNORECASE)


def check_overrides(lines: Sequence[str]) -> None:
    """Refuse what would take Hydra minutes to parse, or overflow its stack."""
    if len(lines) > MAX_OVERRIDES:
        raise LimitError(f"There are more than {MAX_OVERRIDES:,} overrides. Use a YAML file.")
    for line in lines:
        key = line.partition("=")[0]
        check_expression(line, f"The override of '{key:.80}'")
        if key.count(".") > MAX_DEPTH:
            raise LimitError(f"The key '{key:.80}' is nested more than {MAX_DEPTH} deep.")
    if sum(map(len, lines)) > MAX_TOTAL_LENGTH:
        raise LimitError(
            f"The overrides are longer than {MAX_TOTAL_LENGTH:,} characters. Use a YAML file."
        )


def parse_overrides(lines: Sequence[str]) -> list[Override]:
    if isinstance(lines, str):
        raise ConfigError(f"Give the overrides as a list, such as {lines.split()}.")
    check_overrides(lines)
    parser = OverridesParser.create()
    parsed = []
    for line in lines:
        try:
            [override] = parser.parse_overrides([line])
        except (HydraException, RecursionError):
            raise ConfigError(
                f"Cannot read '{line:.200}'. Write KEY=VALUE, and quote a value that has special "
                "characters: \"KEY='my value'\"."
            ) from None
        if override.is_sweep_override():
            raise ConfigError(
                f"'{line:.200}' gives several values. Add -m to run each, or write a list as [a,b]."
            )
        parsed.append(override)
    return parsed


def as_overrides(settings: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Write dotted keys and Python values as the words of a command line. Text stays literal."""
    check_size(settings, "The dict of overrides")
    lines = []
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if key.startswith("~"):
            lines.append(key)
        elif isinstance(value, Mapping) and ("." not in key or key.endswith("kwargs")):
            lines += as_overrides(value, f"{key}.")
        else:
            # An env's keywords are free, so Hydra must be allowed to add them.
            is_free = "kwargs." in key and not key.startswith("+")
            sign = "++" if is_free else ""
            lines.append(f"{sign}{key}={_written(config_value(value, key))}")
    return lines


def config_value(value: Any, key: str) -> Any:
    """Convert a Python value to what a config can hold: numbers, text, lists and dicts."""
    if hasattr(value, "tolist"):  # NumPy's
        value = value.tolist()
    if value is None or isinstance(value, numbers.Real):
        return value
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {name: config_value(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [config_value(item, key) for item in value]
    if callable(value) and "<" not in getattr(value, "__qualname__", "<"):  # for a _target_
        return f"{value.__module__}.{value.__qualname__}"
    raise ConfigError(
        f"{key} cannot be {value!r:.200}: a config holds numbers, text, lists, dicts and the "
        "names of classes. An env that needs other objects can come as a function, in env=."
    )


def _written(value: object) -> str:
    """Write a `config_value` in Hydra's grammar."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{_written(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_written, value)) + "]"
    if not isinstance(value, str):
        return repr(value)
    text = escaped(value)
    return text if PLAIN_TEXT.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()
