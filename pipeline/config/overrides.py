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
    parser, parsed = OverridesParser.create(), []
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
    """Dotted keys and Python values, as the words of a command line. Text stays as it is."""
    check_size(settings, "The dict of overrides")
    lines = []
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if key.startswith("~"):
            lines.append(key)
        elif isinstance(value, Mapping) and ("." not in key or key.endswith("kwargs")):
            lines += as_overrides(value, f"{key}.")
        else:  # an env's keywords are free, and need Hydra's leave to be added
            lines.append(
                f"{'++' if 'kwargs.' in key and key[0] != '+' else ''}{key}={_written(value, key)}"
            )
    return lines


def _written(value: Any, key: str) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, numbers.Real):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{_written(item, key)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_written(item, key) for item in value) + "]"
    if callable(value) and "<" not in getattr(value, "__qualname__", "<"):  # for a _target_
        value = f"{value.__module__}.{value.__qualname__}"
    if not isinstance(value, str | os.PathLike):
        raise ConfigError(
            f"{key} cannot be {value!r:.200}: a config holds numbers, text, lists, dicts and the "
            "names of classes. An env that needs other objects can come as a function, in env=."
        )
    text = escaped(os.fspath(value))
    return text if PLAIN_TEXT.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()
