"""A user's policy inherits the recipe of its parent, the nearest built-in among its base classes.

The parent's policy file and tuned file become two layers below the user's own policy file.
"""

from collections.abc import Iterator
from dataclasses import MISSING, Field, fields

from pipeline.config.file_source import INHERITED
from pipeline.config.layers import PRIMARY, Selection, merged, section_of, select, without
from pipeline.config.overrides import parse_overrides
from pipeline.config.parts import (
    built_in_parent,
    config_class,
    find_class,
    is_own_class,
    policy_names,
)
from pipeline.config.swapped_groups import swap_note, swapped
from pipeline.config.yaml_files import Values

_POLICY_LAYER = f"{INHERITED}policy"
_TUNED_LAYER = f"{INHERITED}tuned"


def parent_policy(selection: Selection) -> str | None:
    """Return the name of the parent, if the policy is a user's class that has one."""
    name = selection.type_of("policy")
    if name is None or not is_own_class(name):
        return None
    return built_in_parent("policy", name)


def has_own_policy_file(selection: Selection) -> bool:
    return selection.choices["policy"] not in policy_names()


def with_parents_files(selection: Selection, parent: str) -> Selection:
    """Choose the parent's own files, for a class that is named only by `policy.type`."""
    if selection.choices["policy"] == parent:
        return selection
    overrides = [*selection.overrides, *parse_overrides([f"policy={parent}"])]
    return select(overrides, selection.conf_dir)


def inherited_recipes(selection: Selection, parent: str) -> Iterator[tuple[Selection, list[str]]]:
    """Yield the selection with less and less of the parent's recipe, each with notes to show.

    The user's values may conflict with the recipe, as a small rollout does with many envs.
    """
    parents = _parents_selection(selection, parent)
    policy_layers = [layer for layer in parents.layers if layer.group == "policy"]
    tuned_layers = [layer for layer in parents.layers if layer.group == "tuned"]
    unwanted = _keys_with_own_defaults(selection, parent)
    policy_values = without(merged(layer.values for layer in policy_layers), unwanted)
    tuned_values = without(merged(layer.values for layer in tuned_layers), unwanted)
    unsupported = _unsupported_keys(selection, tuned_values)
    tuned_values = without(tuned_values, unsupported)

    # The parent may choose options, such as `learner=replay`.
    group_choices = policy_layers[-1].contents.get("defaults", [])
    chosen = _inheriting(selection, {"defaults": group_choices}, {})
    swapped_groups = swapped(chosen, parents)
    policy_file = without(policy_values, _keys_of_other_options(policy_values, chosen, parents))
    policy_file["defaults"] = group_choices

    if tuned_layers:
        notes = [
            f"Inherited recipe: policy/{parent}.yaml and tuned/{parents.choices['tuned']}.yaml "
            "(~tuned turns the tuned file off)."
        ]
        notes += [f"Its {key} is left out, as your class cannot use it." for key in unsupported]
        notes += [swap_note(group, chosen) for group in swapped_groups if group in tuned_values]
        yield _inheriting(selection, policy_file, without(tuned_values, swapped_groups)), notes
    yield _inheriting(selection, policy_file, {}), [f"Inherited recipe: policy/{parent}.yaml."]
    essentials = {name: section_of(policy_file, name) for name in ("policy", "model")}
    note = f"Inherited recipe: only the policy and model keys in policy/{parent}.yaml."
    yield _inheriting(selection, essentials, {}), [note]


def _parents_selection(selection: Selection, parent: str) -> Selection:
    words = [f"env={selection.choices['env']}", f"policy={parent}"]
    if selection.choices["tuned"] is None:
        words.append("~tuned")
    return selection.reselect(parse_overrides(words))


def _inheriting(selection: Selection, policy_file: Values, tuned_file: Values) -> Selection:
    """Select again, with these two files just before the user's policy file."""
    primary = selection.primary
    entries = list(primary.contents["defaults"])
    place = next(
        index
        for index, entry in enumerate(entries)
        if isinstance(entry, dict) and "policy" in entry
    )
    entries[place:place] = [_POLICY_LAYER, _TUNED_LAYER]
    replaced = {
        PRIMARY: primary.contents | {"defaults": entries},
        _POLICY_LAYER: policy_file,
        _TUNED_LAYER: tuned_file,
    }
    return select(selection.overrides, selection.conf_dir, replaced)


def _keys_of_other_options(values: Values, chosen: Selection, parents: Selection) -> list[str]:
    """Return the keys in `values` that the options taken in place of the parent's do not have."""
    chosen_values = chosen.values
    return [
        f"{group}.{key}"
        for group in swapped(chosen, parents)
        for key in section_of(values, group)
        if key not in section_of(chosen_values, group)
    ]


def _keys_with_own_defaults(selection: Selection, parent: str) -> list[str]:
    """Return the keys to which the user's config class gives a default of its own."""
    own_class = config_class("policy", str(selection.type_of("policy")))
    parents = {field.name: _default(field) for field in fields(config_class("policy", parent))}
    return [
        f"policy.{field.name}"
        for field in fields(own_class)
        if _default(field) not in (MISSING, parents.get(field.name, MISSING))
    ]


def _unsupported_keys(selection: Selection, values: Values) -> list[str]:
    """Return the keys in `values` that the user's class cannot work with."""
    own_class = find_class("policy", str(selection.type_of("policy")))
    given = section_of(values, "policy")
    return [f"policy.{key}" for key in own_class.unsupported_keys() if key in given]


def _default(field: Field) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory
