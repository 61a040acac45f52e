"""Hydra overrides in, a checked `Launch` out.

Hydra says which files apply, they are fitted to each other as plain data, and Hydra merges them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.defaults import with_defaults, with_model_of_policy, without_stray_keys
from pipeline.config.explain import explain
from pipeline.config.file_source import FileSource
from pipeline.config.hydra_state import own_hydra
from pipeline.config.inheritance import (
    has_own_policy_file,
    inherited_recipes,
    parent_policy,
    with_parents_files,
)
from pipeline.config.interpolation import stored_form
from pipeline.config.launch import Launch, with_absolute_paths
from pipeline.config.layers import GROUPS, Selection, compose_layers, merged, select, without
from pipeline.config.overrides import parse_overrides
from pipeline.config.parts import CONF_DIR
from pipeline.config.reopening import continued_launch, resume_launch, with_input_scaling_of_source
from pipeline.config.swapped_groups import without_unfit_recipes
from pipeline.config.yaml_files import Values, read_yaml
from pipeline.errors import ConfigError, PacelineError
from pipeline.migrations.configs import is_current, upgrade_config
from pipeline.system.imports import with_script_name
from pipeline.system.validation import dotted


def compose(
    overrides: Sequence[str], config_dir: str | Path | None = None, conf_dir: Path = CONF_DIR
) -> Launch:
    """Return the launch that these overrides describe, with the user's groups from `config_dir`.

    `conf_dir` may be a sweep's copy of `conf/`.
    """
    parsed = parse_overrides(overrides)
    if any(item.value() is not None for item in _named(parsed, "resume")):
        return resume_launch(parsed)
    has_source = any(item.value() for item in _named(parsed, "init_from"))
    if has_source and not _named(parsed, "env.id", *GROUPS):
        return continued_launch(parsed)
    try:
        return _first_that_fits(_select(parsed, config_dir, conf_dir))
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: known_keys(overrides, config_dir)) from None


def known_keys(overrides: Sequence[str], config_dir: str | Path | None) -> Values:
    """Return the raw config that the choices among `overrides` give; of a sweep, its first."""
    choices = [line.split(",")[0] for line in overrides if _is_choice(line.partition("=")[0])]
    choices += [line for line in overrides if line.startswith("hydra.searchpath=")]
    selection, _ = next(_candidates(_select(parse_overrides(choices), config_dir, CONF_DIR)))
    return without(selection.values, ["hydra"])


def search_path(config_dir: str | Path | None) -> list[str]:
    """Return the override that adds the user's folder, if there is one."""
    if config_dir is None:
        return []
    if not Path(config_dir).is_dir():
        raise ConfigError(f"The config folder {config_dir} does not exist.")
    address = QuotedString(f"{FileSource.scheme()}://{Path(config_dir).resolve()}", Quote.single)
    return [f"hydra.searchpath=[{address.with_quotes()}]"]


def _select(overrides: list[Override], config_dir: str | Path | None, conf_dir: Path) -> Selection:
    added = search_path(config_dir)
    if _named(overrides, "env.id") and not _named(overrides, "env", "experiment"):
        added.append("env=gym")  # not Ant's recipe and stop value on another env
    return select(overrides + parse_overrides(added), conf_dir)


def _first_that_fits(selection: Selection) -> Launch:
    """Compose with as much of an inherited recipe as the user's own settings allow."""
    failures: list[Exception] = []
    for candidate, notes in _candidates(selection):
        try:
            launch = _launch(candidate, _lines(candidate, selection), notes)
            if candidate.replaced:
                launch.config  # noqa: B018 - the policy may refuse what it has inherited
        except (PacelineError, HydraException) as error:
            failures.append(error)
            continue
        if failures:
            note = f"The rest of the parent's recipe does not fit: {failures[0]}"
            return replace(launch, notes=(*launch.notes, note))
        return launch
    raise failures[0]


def _candidates(selection: Selection) -> Iterator[tuple[Selection, list[str]]]:
    """Yield the layers to merge, with notes to show. Only an inherited recipe gives several."""
    if not is_current({"model": read_yaml(selection.conf_dir / "model" / "mlp.yaml")}):
        # An older sweep's copy of `conf/` has its own defaults, and `upgrade_config` does the rest.
        fitted, notes = without_unfit_recipes(selection)
        yield fitted, [_tuned_note(fitted), *notes]
        return
    parent = parent_policy(selection)
    if parent is None:
        yield _fitted(selection, [])
    elif has_own_policy_file(selection):
        for inheriting, notes in inherited_recipes(selection, parent):
            yield _fitted(inheriting, notes)
    else:
        yield _fitted(with_parents_files(selection, parent), [])


def _fitted(selection: Selection, inherited: list[str]) -> tuple[Selection, list[str]]:
    """Fit the layers to the chosen options and classes. `inherited` are the notes so far."""
    selection, swap_notes = without_unfit_recipes(selection)
    selection = without_stray_keys(with_defaults(with_model_of_policy(selection)))
    notes = list(inherited)
    if _has_tuned_file(selection) or not inherited:
        notes.append(_tuned_note(selection))
    return selection, list(dict.fromkeys(notes + swap_notes))


def _launch(selection: Selection, lines: list[str], notes: list[str]) -> Launch:
    with own_hydra(selection.conf_dir):
        tree = compose_layers(selection.layers, lines)
        HydraConfig.instance().set_config(tree)
        run_dir = Path(str(tree.hydra.run.dir)).expanduser().absolute()
        values = stored_form(tree, [str(key) for key in tree if key != "hydra"])
    if selection.conf_dir != CONF_DIR:
        values = upgrade_config(values)
    given = [item.key_or_group for item in selection.overrides]
    values = with_input_scaling_of_source(with_absolute_paths(values), given)
    return Launch(with_script_name(values), run_dir, selection.choices, tuple(notes))


def _lines(fitted: Selection, as_written: Selection) -> list[str]:
    """Return the command line. `+KEY` may add a key that the files lack, though we supply it."""
    written = dotted(merged(layer.values for layer in as_written.layers))
    lines = []
    for item in fitted.overrides:
        key = item.key_or_group
        if item.is_add() and "." in key and key not in written:
            lines.append(f"+{item.input_line}")
        else:
            lines.append(str(item.input_line))
    return lines


def _has_tuned_file(selection: Selection) -> bool:
    return any(layer.group == "tuned" for layer in selection.layers)


def _tuned_note(selection: Selection) -> str:
    if _has_tuned_file(selection):
        return f"Tuned file: tuned/{selection.choices['tuned']}.yaml (~tuned turns it off)."
    return "No tuned file applies: the groups' defaults stand."


def _is_choice(key: str) -> bool:
    return key.removesuffix(".type") in GROUPS


def _named(overrides: list[Override], *keys: str) -> list[Override]:
    return [item for item in overrides if item.key_or_group in keys]
