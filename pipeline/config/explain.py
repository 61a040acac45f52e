"""Hydra's and OmegaConf's errors, in a line or two."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from hydra.errors import MissingConfigException

from pipeline.config.other_names import our_name_for
from pipeline.errors import ConfigError, suggest
from pipeline.system.validation import dotted

_LONGEST_LINE = 400


def explain(error: Exception, known_keys: Callable[[], Mapping[str, Any]] = dict) -> ConfigError:
    """Reword an error for the user. `known_keys` gives the config that a misspelt key was for."""
    message = "\n".join(line[:_LONGEST_LINE] for line in str(error).splitlines())
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        other = " For any other Gymnasium env: env=gym env.id=ID" if group == "env" else ""
        return ConfigError(
            f"Unknown {group} '{option:.80}'. {suggest(option, error.options)}{other}"
        )
    if match := re.match(r"Could not override '([^']+)'", message):
        return ConfigError(f"Unknown key '{match[1]}'. {_advice(match[1], known_keys())}".strip())
    if match := re.match(r"Multiple values for (\S+)\. To override", message):
        return ConfigError(f"Write {match[1]}=NAME, without a '+'.")
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    cause = str(error.__cause__ or "")[:_LONGEST_LINE].splitlines()[:1]
    return ConfigError("\n".join(lines[:2] + [line for line in cause if line not in lines]))


def _advice(key: str, config: Mapping[str, Any]) -> str:
    keys = dotted(config)
    parent, _, name = key.rpartition(".")
    if parent.endswith("kwargs") or (parent in keys and not keys[parent]):
        return f"To add it, write +{key}=..."
    if parent in keys:
        return f"{parent} is set to the single value {keys[parent]!r:.80}, so it has no keys."
    if elsewhere := [known for known in keys if known.rpartition(".")[2] == name]:
        return "Did you mean " + " or ".join(f"'{known}'" for known in elsewhere) + "?"
    if "policy.type" in keys and (ours := our_name_for(key)):
        return ours
    siblings = [known for known in keys if known.rpartition(".")[0] == parent]
    if not parent:
        siblings += [*config, "experiment"]
    return suggest(key, set(siblings or keys)) if keys else ""
