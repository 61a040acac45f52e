"""Plain data to frozen dataclasses and back, with messages that name the key at fault."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pipeline.config.schema import VARIANTS, EpochLearnerConfig, ReplayLearnerConfig
from pipeline.errors import ConfigError, suggest
from pipeline.system.imports import import_object

T = TypeVar("T")
MISSING = "???"
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a list",
    dict: "a mapping of keys to values",
}


def from_plain(schema: type[T], values: Any, prefix: str = "") -> T:
    """An instance of the dataclass `schema`. Every key must be known, set and in range."""
    if not isinstance(values, Mapping):
        raise _refusal(prefix.rstrip(".") or "The config", _TYPE_NAMES[dict], values)
    hints = typing.get_type_hints(schema, include_extras=True)
    names = [field.name for field in dataclasses.fields(schema)]  # type: ignore[arg-type]
    for name in values:
        if name not in names:
            raise ConfigError(f"Unknown key '{prefix}{name}'. {suggest(name, names)}")
    converted: dict[str, Any] = {}
    values = _defaults(schema) | dict(values)
    for name in names:
        key, value = prefix + name, values.get(name, MISSING)
        if value == MISSING:
            raise ConfigError(f"{key} has no value. Give it one: {key}=...")
        hint = _variant(key, value) if key in VARIANTS else hints[name]
        if key == "learner":
            hint = ReplayLearnerConfig if converted["policy"].off_policy else EpochLearnerConfig
        converted[name] = _convert(hint, value, key)
    return schema(**converted)


def to_plain(value: Any) -> Any:
    """Dataclasses and tuples as dicts and lists, fit for YAML and for checkpoints."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value


def dotted(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one, under keys such as `learner.batch_size`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping) and value
        flat |= dotted(value, f"{prefix}{name}.") if nested else {f"{prefix}{name}": value}
    return flat


def stored_settings(values: Mapping[str, Any], policy_schema: type | None = None) -> dict[str, Any]:
    """A saved config under dotted keys, with those that its release did not have yet.

    This imports nothing, so a policy of the user's own is completed only if its schema is given.
    """
    settings = dotted(values)
    schema = policy_schema or VARIANTS["policy"].get(str(settings.get("policy.type")))
    return settings if schema is None else dotted(_defaults(schema), "policy.") | settings


def _defaults(schema: Any) -> dict[str, Any]:
    fields = dataclasses.fields(schema)
    return {item.name: item.default for item in fields if item.default is not dataclasses.MISSING}


def _variant(section: str, values: Any) -> type:
    if not isinstance(values, Mapping):
        raise _refusal(section, _TYPE_NAMES[dict], values)
    name, known = str(values.get("type")), VARIANTS[section]
    if name in known:
        return known[name]
    if section == "policy" and "." in name:
        if schema := getattr(import_object(name, "policy.type"), "config_class", None):
            return schema
        raise ConfigError(f"policy.type: '{name}' is not a subclass of pipeline.policies.Policy.")
    raise ConfigError(f"Unknown {section}.type '{name}'. {suggest(name, known)}")


def _convert(hint: Any, value: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return value
    if origin in (typing.Union, types.UnionType):  # only `X | None` gets here
        return None if value is None else _convert(arguments[0], value, key)
    if origin is Annotated:
        value = _convert(arguments[0], value, key)
        for rule in arguments[1:]:
            if not rule.holds(value):
                raise _refusal(key, rule.description, value)
        return value
    if origin is Literal:
        if value not in arguments:
            raise ConfigError(f"{key} cannot be {value!r}. {suggest(value, arguments)}")
        return value
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_plain(hint, value, f"{key}.")
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_convert(arguments[0], item, f"{key}[{i}]") for i, item in enumerate(value))
    if origin is int and type(value) is float and value.is_integer():  # 1e6
        return int(value)
    if origin is float and type(value) is int:
        return float(value)
    if type(value) is origin and not (origin is float and math.isnan(value)):
        return value
    raise _refusal(key, _TYPE_NAMES.get(origin, str(hint)), value)


def _refusal(key: str, wanted: str, value: Any) -> ConfigError:
    return ConfigError(f"{key} must be {wanted}, not {'null' if value is None else repr(value)}.")
