"""A run's saved config, and the few overrides that `resume=DIR` can apply to it."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config.launch import Launch
from pipeline.config.validate import with_added_keys
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from pipeline.system.validation import dotted, to_plain

# None of these changes what has been learnt so far, or the meaning of the best score.
CHANGEABLE_KEYS = (
    "max_env_step",
    "device",
    "callbacks",
    "loggers",
    "env.stop_value",
    "checkpoint.every_env_steps",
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
    "runner.timeout_seconds",
)
# PPOConfig's defaults, for the commands that read saved configs without importing any policy.
_ADDED_TO_PPO = {"policy.discount_ramp_start": 0.98, "policy.discount_ramp_env_steps": None}


def stored_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """A saved config under dotted keys, with those that its release did not have yet."""
    settings = dotted(with_added_keys(values))
    return _ADDED_TO_PPO | settings if settings.get("policy.type") == "ppo" else settings


def resume_launch(overrides: list[Override]) -> Launch:
    given = {override.key_or_group: override.value() for override in overrides}
    run_dir = Path(str(given.pop("resume"))).expanduser().absolute()
    if not (run_dir / "config.yaml").is_file():
        raise ConfigError(f"resume: {run_dir} is not a run folder; it has no config.yaml.")
    values = with_added_keys(read_yaml(run_dir / "config.yaml"))
    record = run_dir / "launch.yaml"
    choices = read_yaml(record).get("choices", {}) if record.is_file() else {}
    saved = stored_settings(values) | choices
    if Path(str(given.get("hydra.run.dir"))).expanduser().resolve() == run_dir.resolve():
        del given["hydra.run.dir"]
    for key, value in dotted(given).items():
        if key in saved and saved[key] == value:  # the first command, typed again
            continue
        if key not in CHANGEABLE_KEYS or key not in saved:
            allowed = ", ".join(name for name in CHANGEABLE_KEYS if name in saved)
            raise ConfigError(f"'{key}' cannot be set when resuming. These can: {allowed}.")
        section, _, name = key.rpartition(".")
        (values[section] if section else values)[name] = value
    return Launch(values | {"resume": str(run_dir)}, run_dir, choices, notes=())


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
