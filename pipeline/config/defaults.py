"""Fitting our files to the user's own: defaults for the keys that they lack, and no stray keys."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

from pipeline.config.layers import PRIMARY, Selection, merged, section_of
from pipeline.config.parts import (
    CONF_DIR,
    OPEN_SECTIONS,
    PARTS,
    built_in_parent,
    config_class,
    is_own_class,
    option_name,
    policy_names,
)
from pipeline.config.yaml_files import Values, read_yaml

# The file with the defaults of a section that has no `type`.
_PLAIN_FILES = {"env": "env/shared/common", "evaluator": "evaluator/default"}
# The type to try first, for a section whose own file names none.
_USUAL_TYPES = {
    "env_manager": "subprocess",
    "model": "mlp",
    "collector": "sample",
    "learner": "epochs",
    "reward_model": "none",
    "runner": "serial",
}


def with_defaults(selection: Selection) -> Selection:
    """Give each key that no file sets the value that our file for the section's type has."""
    from_files = merged(layer.values for layer in selection.layers)
    missing = {}
    for name in (*_PLAIN_FILES, *PARTS, "policy"):
        if isinstance(from_files.get(name), dict):
            defaults = _defaults(name, selection)
            missing[name] = {key: defaults[key] for key in defaults if key not in from_files[name]}

    # conf/config.yaml is the weakest layer, so the defaults can go there.
    primary = replace(selection.primary, contents=merged([selection.primary.contents, missing]))
    layers = [primary if layer.name == PRIMARY else layer for layer in selection.layers]
    return replace(selection, layers=layers)


def with_model_of_policy(selection: Selection) -> Selection:
    """Give a user's file for a built-in policy the `model` keys of our file for that policy.

    SAC and DQN refuse the usual model's values. Keys in any of the user's files still win.
    """
    kind = selection.type_of("policy")
    has_users_file = any(layer.group == "policy" and layer.is_users for layer in selection.layers)
    if kind not in policy_names() or not has_users_file:
        return selection
    model = section_of(read_yaml(selection.conf_dir / "policy" / f"{kind}.yaml"), "model")
    layers = []
    for layer in selection.layers:
        if layer.name == PRIMARY:
            layers.append(replace(layer, contents=merged([layer.contents, {"model": model}])))
        elif layer.group == "model" and not layer.is_users:
            layers.append(layer.without([f"model.{key}" for key in model]))
        else:
            layers.append(layer)
    return replace(selection, layers=layers)


def without_stray_keys(selection: Selection) -> Selection:
    """Take out of our files the keys that a user's config class does not have.

    Such a key in the user's own file or on the command line stays, and is reported as a mistake.
    """
    values = selection.values
    stray = []
    for name in OPEN_SECTIONS:
        kind = selection.type_of(name)
        if kind is not None and is_own_class(kind):
            known = {field.name for field in fields(config_class(name, kind))}
            stray += [f"{name}.{key}" for key in values[name] if key not in known]
    stray = [key for key in stray if not selection.names(key)]
    layers = [layer if layer.is_users else layer.without(stray) for layer in selection.layers]
    return replace(selection, layers=layers)


def type_defaults(name: str, kind: str, conf_dir: Path = CONF_DIR) -> Values:
    """Return section `name` as our file for the built-in type `kind` gives it."""
    return _section_in_file(conf_dir / name / f"{option_name(name, kind)}.yaml", name)


def type_with_keys(name: str, keys: Collection[str]) -> str:
    """Return the built-in type of section `name` that has most of these keys."""

    def shared_keys(kind: str) -> int:
        return len({field.name for field in fields(config_class(name, kind))} & set(keys))

    return max([_USUAL_TYPES[name], *PARTS[name]], key=shared_keys)


def _defaults(name: str, selection: Selection) -> Values:
    if name in _PLAIN_FILES:
        return _section_in_file(selection.conf_dir / f"{_PLAIN_FILES[name]}.yaml", name)
    section = section_of(selection.values, name)
    kind = selection.type_of(name)
    if name == "policy":  # a user's class inherits its parent's whole recipe instead
        return type_defaults(name, kind, selection.conf_dir) if kind in policy_names() else {}
    if "type" not in section:
        return type_defaults(name, type_with_keys(name, section), selection.conf_dir)
    if kind in PARTS[name]:
        return type_defaults(name, kind, selection.conf_dir)
    if kind is not None and name in OPEN_SECTIONS and is_own_class(kind):
        return _defaults_for_class(name, kind, selection.conf_dir)
    return {}  # validation will name the unknown type


def _defaults_for_class(name: str, class_name: str, conf_dir: Path) -> Values:
    """A default in the user's config class comes before ours."""
    own_fields = fields(config_class(name, class_name))
    required = [
        field.name
        for field in own_fields
        if field.default is MISSING and field.default_factory is MISSING
    ]
    kind = built_in_parent(name, class_name) or type_with_keys(name, required)
    defaults = type_defaults(name, kind, conf_dir)
    return {key: defaults[key] for key in required if key in defaults}


def _section_in_file(path: Path, name: str) -> Values:
    """Read section `name` from one of our files, over the files beside it that it includes."""
    contents = read_yaml(path)
    included = [
        _section_in_file(path.with_name(f"{entry}.yaml"), name)
        for entry in contents.pop("defaults", [])
        if isinstance(entry, str) and entry != "_self_"
    ]
    own: Mapping[str, Any] = contents.get(name, contents)  # a global file has other sections too
    return merged([*included, own])
