"""A whole config from plain data, section by section."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from pipeline.config.other_names import our_name_for
from pipeline.config.parts import (
    OPEN_SECTIONS,
    PARTS,
    config_class,
    find_class,
    is_own_class,
    option_name,
)
from pipeline.config.schema import Config, CoreConfig
from pipeline.errors import ConfigError
from pipeline.system.validation import from_plain

_NAMED_BY_POLICY = ("collector", "learner")


def validate_core(values: Mapping[str, Any]) -> CoreConfig:
    """Check all but the policy. That imports torch only if a part is the user's own class."""
    _refuse_other_names(values)
    checked = {key: value for key, value in values.items() if key != "policy"}
    for field in fields(CoreConfig):
        if is_dataclass(field.type):
            checked[field.name] = _checked_section(values, field.name, field.type)
    return from_plain(CoreConfig, checked)


def validate_training(values: Mapping[str, Any]) -> Config:
    """Check a config for training, in which the policy must work with the other parts."""
    core = validate_core(values)
    if core.env.agents is not None:
        _require_support_for_agents(core, str(_section(values, "policy").get("type")))
    for name in _NAMED_BY_POLICY:
        _require_supported(values, name)
    config = _with_policy(core, values)
    config.policy_class.check_config(config)
    return config


def validate(values: Mapping[str, Any]) -> Config:
    """Check each section by itself. That is enough to rebuild a saved agent."""
    return _with_policy(validate_core(values), values)


def _with_policy(core: CoreConfig, values: Mapping[str, Any]) -> Config:
    schema = _config_class(values, "policy")
    return Config(**vars(core), policy=from_plain(schema, values["policy"], "policy."))


def _checked_section(values: Mapping[str, Any], name: str, schema: Any) -> object:
    section = _section(values, name)
    if name in PARTS:
        schema = _config_class(values, name)
    has_unknown_keys = not section.keys() <= {field.name for field in fields(schema)}
    if has_unknown_keys and name in _NAMED_BY_POLICY:
        _require_supported(values, name)  # the policy's file may have set them, for another type
    return from_plain(schema, section, f"{name}.")


def _refuse_other_names(values: Mapping[str, Any]) -> None:
    """Offer our key for another library's, which came from a user's own file or by `+`."""
    for name, section in values.items():
        if not isinstance(section, dict):
            keys = [name]
        elif name in OPEN_SECTIONS and is_own_class(section.get("type")):
            keys = []  # a user's class may have any keys
        else:
            keys = [f"{name}.{key}" for key in section]
        for key in keys:
            if advice := our_name_for(key):
                raise ConfigError(f"Unknown key '{key}'. {advice}")


def _require_supported(values: Mapping[str, Any], name: str) -> None:
    """Refuse a collector or a learner of a kind that the policy does not work with."""
    policy = str(_section(values, "policy").get("type"))
    supported = getattr(find_class("policy", policy), f"{name}_types")
    schema = _config_class(values, name)
    if not hasattr(schema, "kind"):
        raise ConfigError(
            f"{name}.type: {schema.__name__} must say what kind of {name} it describes, as in "
            f'`kind: ClassVar[str] = "{supported[0]}"`.'
        )
    if schema.kind not in supported:
        if supported[0] in PARTS[name]:
            advice = f"use {name}={option_name(name, supported[0])}"
        else:
            advice = f"it needs a {name} of the kind '{supported[0]}'"
        raise ConfigError(
            f"policy={policy} does not work with {name}.type={values[name]['type']}: {advice}."
        )


def _require_support_for_agents(config: CoreConfig, policy: str) -> None:
    policy_class = find_class("policy", policy)
    is_on_policy = "epochs" in policy_class.learner_types
    takes_steps = "sample" in policy_class.collector_types
    if not (is_on_policy and takes_steps and policy_class.exploration_type == "sampling"):
        raise ConfigError(f"policy={policy} cannot train several agents. Use policy=ppo or a2c.")
    if config.collector.type != "sample":
        raise ConfigError(
            f"collector.type={config.collector.type} cannot play several agents. "
            "Use collector=sample."
        )
    if config.reward_model.gives_bonus:
        raise ConfigError(
            f"reward_model={config.reward_model.type} does not work with several agents."
        )
    if config.env_manager.type not in ("auto", "base", "subprocess"):
        raise ConfigError(
            f"env_manager={config.env_manager.type} cannot run several agents. "
            "Use env_manager=subprocess or base."
        )


def _config_class(values: Mapping[str, Any], name: str) -> Any:
    return config_class(name, str(_section(values, name).get("type")))


def _section(values: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = values.get(name)
    if not isinstance(section, Mapping):
        raise ConfigError(f"{name} must be a mapping of keys to values, not {section!r}.")
    return section
