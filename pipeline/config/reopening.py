"""Launches that take their config from a run folder: `resume=DIR` and `init_from=DIR`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.explain import explain
from pipeline.config.hydra_state import own_hydra
from pipeline.config.interpolation import stored_form
from pipeline.config.launch import Launch, absolute_path, launch_id
from pipeline.config.layers import without
from pipeline.config.references import VariableError, escaped, resolved, stored_text, variables
from pipeline.config.stored import CHANGEABLE_KEYS, launch_record, stored_settings
from pipeline.config.trust import require_trusted
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from pipeline.migrations.configs import upgrade_config, with_checked_prices
from pipeline.system.imports import with_script_name
from pipeline.system.validation import dotted, leaves, map_leaves, to_plain

# These decide what the weights of a trained network mean.
_INPUT_SCALING_KEYS = ("env.norm_obs_epsilon", "model.norm_images", "model.log_sigma_init")
# Recipes suit a beginner. A clone that acted as noisily would not do what it was shown, and one
# that began as short-sighted would trade the end of its episodes for a quick gain.
_RAMP_KEY = "policy.discount_ramp_env_steps"
_CLONE_SETTINGS = {"model.log_sigma_init": -1.2, _RAMP_KEY: None}


def resume_launch(overrides: list[Override]) -> Launch:
    """Return the launch for `resume=DIR`: that run's config, with the changes that are allowed."""
    given = {override.key_or_group: override.value() for override in overrides}
    run_dir = _named_path(given.pop("resume"), "resume")
    values = _saved_values(run_dir, "resume")
    choices = launch_record(run_dir).get("choices", {})
    require_trusted(values, run_dir, without(values, dotted(given)))
    given = _interpolated(given, values)
    folder = resolved(given.get("hydra.run.dir"), "hydra.run.dir")
    if Path(str(absolute_path(folder))).resolve() == run_dir.resolve():
        del given["hydra.run.dir"]
    saved = stored_settings(values) | choices
    for key, value in dotted(given).items():
        if key in saved and saved[key] in (value, with_script_name(value)):
            continue  # the first command, typed again
        may_change = key in saved and (key in CHANGEABLE_KEYS or _refers_to(value, saved[key], key))
        if not may_change:
            allowed = ", ".join(name for name in CHANGEABLE_KEYS if name in saved)
            raise ConfigError(f"'{key:.200}' cannot be set when resuming. These can: {allowed}.")
        _set(values, key, value)
    values["resume"] = stored_text(str(run_dir))
    launch = _checked_launch(values, run_dir, run_dir, given, notes=())
    if launch.core.env.data is not None and not Path(launch.core.env.data).exists():
        data = values["env"]["data"]
        raise ConfigError(f"env.data: {data} is gone. If it has moved, add env.data=NEW_PLACE.")
    return launch


def continued_launch(overrides: list[Override]) -> Launch:
    """Return the launch for `init_from=DIR` with no env named: that run's config, with changes."""
    given = {override.key_or_group: override.value() for override in overrides}
    source = _run_folder_of(_named_path(given["init_from"], "init_from"))
    values = _saved_values(source, "init_from")
    require_trusted(values, source, without(values, given))
    given = _interpolated(given, values)
    folder = given.pop("hydra.run.dir", f"runs/{source.name}_{launch_id()}")
    run_dir = Path(str(absolute_path(resolved(folder, "hydra.run.dir"))))
    values["resume"] = None
    if isinstance(values.get("env"), dict):
        values["env"] = with_checked_prices(values["env"])
    _drop_finished_ramp(values, dotted(values))
    for key, value in given.items():
        _set(values, key, value)
    return _checked_launch(values, source, run_dir, given, (f"The config is that of {source}.",))


def with_input_scaling_of_source(values: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """Change a new config so that the weights from its `init_from` read inputs as they did."""
    if values["init_from"] is None:
        return values
    source = _run_folder_of(Path(str(absolute_path(resolved(values["init_from"], "init_from")))))
    try:
        theirs = stored_settings(read_yaml(source / "config.yaml"))
    except ConfigError:  # a checkpoint file may be all there is
        return values
    values = to_plain(values)
    if launch_record(source).get("is_clone"):
        values = with_clone_settings(values, given)
    if _RAMP_KEY not in given:
        _drop_finished_ramp(values, theirs)
    ours = dotted(values)
    for key in _INPUT_SCALING_KEYS:
        if key in ours and key not in given and isinstance(theirs.get(key), int | float):
            _set(values, key, theirs[key])
    return values


def with_clone_settings(values: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
    """Change a new config for an actor that is cloned, or fine-tuned from a clone."""
    values = to_plain(values)
    ours = dotted(values)
    for key, value in _CLONE_SETTINGS.items():
        if ours.get(key) is not None and key not in given:
            _set(values, key, value)
    return values


def _drop_finished_ramp(values: dict[str, Any], source: Mapping[str, Any]) -> None:
    """An agent that has learnt to look far ahead should not begin short-sighted again."""
    if dotted(values).get(_RAMP_KEY) is None:
        return
    ramp = source.get(_RAMP_KEY) or 0
    budget = source.get("max_env_step")
    if isinstance(ramp, int | float) and isinstance(budget, int | float) and budget >= ramp:
        _set(values, _RAMP_KEY, None)


def _named_path(value: object, key: str) -> Path:
    name = resolved(_interpolated({key: value}, {})[key], key)
    return Path(str(absolute_path(name)))


def _run_folder_of(path: Path) -> Path:
    return path.parent.parent if path.is_file() else path


def _saved_values(run_dir: Path, key: str) -> dict[str, Any]:
    """Read a run's config, in today's format. `key` is the setting that named the folder."""
    if not (path := run_dir / "config.yaml").is_file():
        raise ConfigError(f"{key}: {run_dir} is not a run folder; it has no config.yaml.")
    return upgrade_config(read_yaml(path))


def _interpolated(given: dict[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides' values in their stored form. They may refer to the saved config."""
    if any("${" in str(value) for _, value in leaves(given)):
        try:
            with own_hydra():
                tree = OmegaConf.create(map_leaves(_for_omegaconf, saved))
                for key, value in given.items():
                    OmegaConf.update(tree, key, value, merge=False)
                given = stored_form(tree, list(given))
        except OmegaConfBaseException as error:
            raise explain(error) from None
    paths = {key: absolute_path(given[key]) for key in ("env.data", "init_from") if key in given}
    return given | paths


def _for_omegaconf(_: tuple, value: object) -> object:
    is_literal = isinstance(value, str) and stored_text(value) == value
    return escaped(str(value)) if is_literal else value


def _refers_to(value: object, saved: object, key: str) -> bool:
    """Whether `value` is a reference to a variable that holds just what was saved."""
    return bool(variables(value)) and resolved(value, key) == saved


def _set(values: dict[str, Any], key: str, value: object) -> None:
    *sections, name = key.split(".")
    parent: Any = values
    for section in sections:
        parent = parent.get(section) if isinstance(parent, dict) else None
    if not isinstance(parent, dict):
        raise ConfigError(f"Unknown key '{key:.200}'.")
    parent[name] = value


def _checked_launch(
    values: dict[str, Any],
    source: Path,
    run_dir: Path,
    given: Collection[str],
    notes: tuple[str, ...],
) -> Launch:
    """Make the launch, and blame the source's file for a fault that names no `given` key."""
    choices = launch_record(source).get("choices", {})
    try:
        return Launch(values, run_dir, choices, notes, given_keys=frozenset(given))
    except ConfigError as error:
        names = [key.rpartition(".")[2] for key in given if key != "init_from"]
        if isinstance(error, VariableError) or any(name in str(error) for name in names):
            raise
        raise ConfigError(
            f"{source / 'config.yaml'} is damaged: {error} Any checkpoint has a copy, as "
            "torch.load(FILE, weights_only=True)['config']."
        ) from None
