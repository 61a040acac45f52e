"""A run's saved config, and the few overrides that `resume=DIR` can apply to it."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config.launch import Launch, launch_id
from pipeline.config.validate import with_added_keys
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from pipeline.system.imports import with_script_name
from pipeline.system.validation import dotted, to_plain

# None of these changes what has been learnt so far, or the meaning of the best score.
CHANGEABLE_KEYS = (
    "max_env_step",
    "max_wall_seconds",
    "device",
    "callbacks",
    "loggers",
    "env.data",  # to the same contents in another place
    "env.stop_value",
    "learner.learning_rate",
    "learner.grad_clip_value",
    "learner.target_kl",
    "learner.save_replay",
    "checkpoint.every_env_steps",
    "checkpoint.every_seconds",
    "checkpoint.keep_every_env_steps",
    "evaluator.every_env_steps",
    "evaluator.every_seconds",
    "evaluator.n_episode_confirm",
    "evaluator.device",
    "evaluator.workers",
    "env_manager.workers",
    "env_manager.threads",
    "env_manager.shared_memory",
    "env_manager.timeout_seconds",
    "env_manager.max_retry",
    "env_manager.retry_window_seconds",
    "runner.timeout_seconds",
)
# PPOConfig's defaults, for the commands that read saved configs without importing any policy.
_ADDED_TO_PPO = {"policy.discount_ramp_start": 0.98, "policy.discount_ramp_env_steps": None}


def stored_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config under dotted keys, with those that its release did not have yet."""
    settings = dotted(with_added_keys(values))
    return _ADDED_TO_PPO | settings if settings.get("policy.type") == "ppo" else settings


def changed_settings(then: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The old and new value of each key that two saved configs share and differ in."""
    old, new = stored_settings(then), stored_settings(now)
    return {key: (old[key], new[key]) for key in new if key in old and old[key] != new[key]}


def launch_record(run_dir: Path) -> dict[str, Any]:
    """What `launch.yaml` holds. A run can do without it."""
    try:
        record = read_yaml(run_dir / "launch.yaml")
    except ConfigError:
        return {}
    return record if isinstance(record.get("choices"), dict) else record | {"choices": {}}


def saved_launch(run_dir: Path, key: str) -> Launch:
    """The launch that a run folder describes. `key` is the setting that named the folder."""
    if not (path := run_dir / "config.yaml").is_file():
        raise ConfigError(f"{key}: {run_dir} is not a run folder; it has no config.yaml.")
    values = with_added_keys(read_yaml(path))
    try:
        return Launch(values, run_dir, launch_record(run_dir).get("choices", {}), notes=())
    except ConfigError as error:
        raise ConfigError(
            f"{path} is damaged: {error} Any checkpoint has a copy, as "
            "torch.load(FILE, weights_only=True)['config']."
        ) from None


def resume_launch(overrides: list[Override]) -> Launch:
    given = {override.key_or_group: override.value() for override in overrides}
    run_dir = Path(str(given.pop("resume"))).expanduser().absolute()
    launch = saved_launch(run_dir, "resume")
    values, choices = launch.values, launch.choices
    for key in ("env.data", "init_from"):
        if given.get(key) is not None:
            given[key] = str(Path(str(given[key])).expanduser().absolute())
    saved = stored_settings(values) | choices
    if Path(str(given.get("hydra.run.dir"))).expanduser().resolve() == run_dir.resolve():
        del given["hydra.run.dir"]
    for key, value in dotted(given).items():
        if key in saved and saved[key] in (
            value,
            with_script_name(value),
        ):  # the first command, typed again
            continue
        if key not in CHANGEABLE_KEYS or key not in saved:
            allowed = ", ".join(name for name in CHANGEABLE_KEYS if name in saved)
            raise ConfigError(f"'{key}' cannot be set when resuming. These can: {allowed}.")
        section, _, name = key.rpartition(".")
        (values[section] if section else values)[name] = value
    if (data := values["env"]["data"]) is not None and not Path(data).exists():
        raise ConfigError(f"env.data: {data} is gone. If it has moved, add env.data=NEW_PLACE.")
    return Launch(values | {"resume": str(run_dir)}, run_dir, choices, notes=())


def continued_launch(overrides: list[Override]) -> Launch:
    """`init_from=DIR` with no env named: a new run with that one's config, and these changes."""
    given = {override.key_or_group: override.value() for override in overrides}
    source = Path(str(given.pop("init_from"))).expanduser().absolute()
    launch = saved_launch(source.parents[1] if source.is_file() else source, "init_from")
    run_dir = Path(str(given.pop("hydra.run.dir", f"runs/{launch.run_dir.name}_{launch_id()}")))
    values = launch.values | {"init_from": str(source)}
    for key, value in given.items():
        *sections, name = key.split(".")
        parent: Any = values
        for section in sections:
            parent = parent.get(section) if isinstance(parent, dict) else None
        if not isinstance(parent, dict):
            raise ConfigError(f"Unknown key '{key}'.")
        parent[name] = value
    note = f"The config is that of {launch.run_dir}."
    return Launch(values, run_dir.expanduser().absolute(), launch.choices, (note,))


def require_same_run(launch: Launch, checkpoint_config: Mapping[str, Any]) -> None:
    """Refuse a config that has moved away from the one that its checkpoint was trained under."""
    now = dotted(to_plain(launch.config))
    defaults = {f.name: f.default for f in fields(launch.config.policy) if f.default is not MISSING}
    then = dotted(to_plain(defaults), "policy.") | stored_settings(checkpoint_config)
    for key in sorted(now.keys() | then.keys()):
        if key not in (*CHANGEABLE_KEYS, "resume") and now.get(key) != then.get(key):
            raise ConfigError(
                f"'{key}' is {now.get(key)!r}, but the run in {launch.run_dir} was trained with "
                f"{then.get(key)!r}. It cannot change when resuming."
            )
