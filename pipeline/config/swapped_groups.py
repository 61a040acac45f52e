"""A recipe is written for one option of each group, and does not apply to another option.

Its values would undo the user's choice, or bring keys that the other option lacks.
"""

from collections.abc import Collection
from dataclasses import replace

from pipeline.config.layers import SWAPPABLE_GROUPS, Selection, section_of
from pipeline.config.overrides import parse_overrides


def without_unfit_recipes(selection: Selection) -> tuple[Selection, list[str]]:
    """Take out the tuned and experiment values for swapped groups. Also return notes to show."""
    by_command = _swapped_by_command_line(selection)
    by_experiment = _swapped_by_experiment(selection)
    layers = []
    for layer in selection.layers:
        if layer.group == "tuned":
            layers.append(layer.without(by_command + by_experiment))
        elif layer.group == "experiment":
            layers.append(layer.without(by_command))
        else:
            layers.append(layer)
    fitted = replace(selection, layers=layers)

    before = selection.values
    after = fitted.values
    notes = [
        swap_note(group, selection)
        for group in SWAPPABLE_GROUPS
        if section_of(before, group) != section_of(after, group)
    ]
    return fitted, notes


def swap_note(group: str, selection: Selection) -> str:
    option = selection.choices[group]
    return f"{group}={option} is used as it stands, without tuned {group} values."


def swapped(
    selection: Selection, usual: Selection, groups: Collection[str] = SWAPPABLE_GROUPS
) -> list[str]:
    """Return the groups from which `selection` takes another option than `usual` does."""
    return [
        group for group in groups if selection.choices[group] not in (None, usual.choices[group])
    ]


def _swapped_by_command_line(selection: Selection) -> list[str]:
    named = [group for group in SWAPPABLE_GROUPS if selection.names(group)]
    if not named:
        return []
    recipe = [
        item for item in selection.overrides if item.key_or_group in ("env", "policy", "experiment")
    ]
    return swapped(selection, selection.reselect(recipe), named)


def _swapped_by_experiment(selection: Selection) -> list[str]:
    choices = selection.choices
    if choices["experiment"] is None or choices["tuned"] is None:
        return []
    recipe = parse_overrides([f"env={choices['env']}", f"policy={choices['policy']}"])
    return swapped(selection, selection.reselect(recipe))
