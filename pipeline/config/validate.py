"""A whole config from plain data, section by section."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pipeline.config import schema
from pipeline.config.other_names import our_name_for
from pipeline.config.parts import PARTS, find_policy
from pipeline.config.schema import Config, CoreConfig
from pipeline.errors import ConfigError, suggest
from pipeline.system.validation import from_plain

_NAMED_BY_POLICY = ("collector", "learner")


def validate_core(values: Mapping[str, Any]) -> CoreConfig:
    values = dict(values)
    sections = {}
    _refuse_other_names(values)
    for field in fields(CoreConfig):
        if is_dataclass(field.type):
            section = _section(values, field.name)
            kind: Any = _variant(field.name, section) if field.name in PARTS else field.type
            if not section.keys() <= {key.name for key in fields(kind)}:
                _require_supported(values, field.name)  # the keys may be the policy's, for its type
            sections[field.name] = from_plain(kind, section, f"{field.name}.")
    values.pop("policy", None)
    return from_plain(CoreConfig, values | sections)


def validate(values: Mapping[str, Any]) -> Config:
    """Imports the policy's class, which knows its keys and which other parts it can work with."""
    core, section = validate_core(values), _section(values, "policy")
    policy_class = find_policy(str(section.get("type")))
    for name in _NAMED_BY_POLICY:
        _require_supported(values, name)
    config = Config(**vars(core), policy=from_plain(policy_class.config_class, section, "policy."))
    policy_class.check_config(config)
    return config


def _refuse_other_names(values: Mapping[str, Any]) -> None:
    """Such keys come from a user's own file, or by `+`. A user's own policy may have any keys."""
    own_policy = isinstance(policy := values.get("policy"), dict) and "." in str(policy.get("type"))
    for name, section in values.items():
        if not (name == "policy" and own_policy):
            for key in (
                [f"{name}.{key}" for key in section] if isinstance(section, dict) else [name]
            ):
                if ours := our_name_for(key):
                    raise ConfigError(f"Unknown key '{key}'. {ours}")


def _require_supported(values: Mapping[str, Any], name: str) -> None:
    if name in _NAMED_BY_POLICY:
        policy, kind = str(_section(values, "policy").get("type")), values[name]["type"]
        if kind not in (supported := getattr(find_policy(policy), f"{name}_types")):
            option = "default" if supported[0] == "epochs" else supported[0]
            raise ConfigError(
                f"policy={policy} does not work with {name}.type={kind}: use {name}={option}."
            )


def _section(values: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    if not isinstance(section := values.get(name), Mapping):
        raise ConfigError(f"{name} must be a mapping of keys to values, not {section!r}.")
    return section


def _variant(name: str, section: Mapping[str, Any]) -> type:
    kind, known = str(section.get("type")), PARTS[name]
    if kind not in known:
        raise ConfigError(f"Unknown {name}.type '{kind:.80}'. {suggest(kind, known)}")
    return getattr(schema, known[kind][0])
