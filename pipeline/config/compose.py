"""Hydra overrides in, a checked `Launch` out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.defaults import with_defaults
from pipeline.config.explain import explain
from pipeline.config.hydra_state import UserFiles, own_hydra
from pipeline.config.interpolation import stored_form
from pipeline.config.launch import Launch, with_absolute_paths
from pipeline.config.overrides import parse_overrides
from pipeline.config.parts import CONF_DIR
from pipeline.config.reopening import continued_launch, resume_launch, with_input_scaling_of_source
from pipeline.errors import ConfigError
from pipeline.system.imports import with_script_name

SWAPPABLE_GROUPS = ("env_manager", "collector", "learner", "evaluator", "model", "runner")
GROUPS = (*SWAPPABLE_GROUPS, "env", "policy", "tuned", "experiment")


def compose(
    overrides: Sequence[str], config_dir: str | Path | None = None, conf_dir: Path = CONF_DIR
) -> Launch:
    """The launch that these overrides describe, with the user's groups from `config_dir`.

    `conf_dir` may be a sweep's copy of `conf/`.
    """
    parsed = parse_overrides(overrides)
    if any(item.key_or_group == "resume" and item.value() is not None for item in parsed):
        return resume_launch(parsed)
    if any(item.value() for item in _select(parsed, "init_from")) and not _select(
        parsed, "env.id", *GROUPS
    ):
        return continued_launch(parsed)
    if _select(parsed, "env.id") and not _select(parsed, "env", "experiment"):
        parsed += parse_overrides(["env=gym"])  # not Ant's recipe and stop value on another env
    try:
        with own_hydra(conf_dir):
            return _launch(parsed + parse_overrides(search_path(config_dir)), conf_dir)
    except (HydraException, OmegaConfBaseException) as error:
        raise explain(error, lambda: known_keys(overrides, config_dir)) from None


def known_keys(overrides: Sequence[str], config_dir: str | Path | None) -> Any:
    """The config that the group choices among `overrides` give; of a sweep, its first."""
    choices = [line.split(",")[0] for line in overrides if line.partition("=")[0] in GROUPS]
    with own_hydra():
        tree = _compose(parse_overrides(choices + search_path(config_dir)))
    return OmegaConf.to_container(_without_hydra(tree))


def search_path(config_dir: str | Path | None) -> list[str]:
    """The override that adds the user's folder, if there is one."""
    if config_dir is None:
        return []
    if not Path(config_dir).is_dir():
        raise ConfigError(f"The config folder {config_dir} does not exist.")
    address = QuotedString(f"{UserFiles.scheme()}://{Path(config_dir).resolve()}", Quote.single)
    return [f"hydra.searchpath=[{address.with_quotes()}]"]


def _launch(overrides: list[Override], conf_dir: Path) -> Launch:
    tree = _compose(overrides)
    choices = {group: tree.hydra.runtime.choices.get(group) for group in GROUPS}
    notes = [_tuned_note(choices)]
    sections = {
        group: _untuned_section(group, overrides, choices)
        for group in _swapped_groups(overrides, choices)
    }
    if choices["tuned"] and (groups := _swapped_by_experiment(overrides, choices)):
        untuned = _compose(overrides + parse_overrides(["~tuned"]))
        sections = {group: untuned[group] for group in groups} | sections
    for group, section in sections.items():
        if OmegaConf.to_container(section) != OmegaConf.to_container(tree[group]):
            tree[group] = section
            notes.append(
                f"{group}={choices[group]} is used as it stands, without tuned {group} values."
            )
    HydraConfig.instance().set_config(tree)
    run_dir = Path(str(tree.hydra.run.dir)).expanduser().absolute()
    values = stored_form(tree, [str(key) for key in tree if key != "hydra"])
    values = with_absolute_paths(with_defaults(values, conf_dir))
    values = with_input_scaling_of_source(values, [item.key_or_group for item in overrides])
    return Launch(with_script_name(values), run_dir, choices, tuple(notes))


def _tuned_note(choices: dict[str, str | None]) -> str:
    tuned, instance = choices["tuned"], GlobalHydra.instance()
    sources = instance.config_loader().get_sources()
    if tuned and any(source.is_config(f"tuned/{tuned}") for source in sources):
        return f"Tuned file: tuned/{tuned}.yaml (~tuned turns it off)."
    return "No tuned file applies: the groups' defaults stand."


def _swapped_groups(overrides: list[Override], choices: dict[str, str | None]) -> list[str]:
    """The groups for which the user named another option than the recipe was written for."""
    named = [item.key_or_group for item in overrides if item.key_or_group in SWAPPABLE_GROUPS]
    if not named:
        return []
    recipe = _select(overrides, "env", "policy", "experiment", "hydra.searchpath")
    expected = _compose(recipe).hydra.runtime.choices
    return [group for group in named if choices[group] not in (None, expected[group])]


def _swapped_by_experiment(overrides: list[Override], choices: dict[str, str | None]) -> list[str]:
    if choices["experiment"] is None:
        return []
    recipe = parse_overrides([f"env={choices['env']}", f"policy={choices['policy']}"])
    expected = _compose(recipe + _select(overrides, "hydra.searchpath")).hydra.runtime.choices
    return [group for group in SWAPPABLE_GROUPS if choices[group] not in (None, expected[group])]


def _untuned_section(
    group: str, overrides: list[Override], choices: dict[str, str | None]
) -> DictConfig:
    """Tuned values would undo the user's choice of `group`, or bring keys that it lacks."""
    base = parse_overrides([f"env={choices['env']}", f"policy={choices['policy']}", "~tuned"])
    own = [item for item in overrides if item.key_or_group.partition(".")[0] == group]
    return _compose(base + own + _select(overrides, "hydra.searchpath"))[group]


def _without_hydra(tree: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(tree, [str(key) for key in tree if key != "hydra"])


def _select(overrides: list[Override], *keys: str) -> list[Override]:
    return [item for item in overrides if item.key_or_group in keys]


def _compose(overrides: list[Override]) -> DictConfig:
    lines = [str(item.input_line) for item in overrides]
    try:
        return hydra.compose("config", lines, return_hydra_config=True)
    except RecursionError:
        raise ConfigError("A config file's defaults list includes that file itself.") from None
    except ValueError as error:
        if isinstance(error, OmegaConfBaseException):
            raise
        raise explain(error) from None  # Hydra's, for a file's header or defaults list
