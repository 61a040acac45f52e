"""Hydra's override grammar, for one run."""

from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from pipeline.errors import ConfigError


def parse_overrides(lines: Sequence[str]) -> list[Override]:
    if isinstance(lines, str):
        raise ConfigError(f"Give the overrides as a list, such as {lines.split()}.")
    parser, parsed = OverridesParser.create(), []
    for line in lines:
        try:
            [override] = parser.parse_overrides([line])
        except HydraException:
            raise ConfigError(
                f"Cannot read '{line}'. Write KEY=VALUE, and quote a value that has special "
                "characters: \"KEY='my value'\"."
            ) from None
        if override.is_sweep_override():
            raise ConfigError(
                f"'{line}' gives several values. Add -m to run each, or write a list as [a,b]."
            )
        parsed.append(override)
    return parsed
