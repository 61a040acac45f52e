"""A run's saved config, and what may differ from it when the run goes on."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from pipeline.config.launch import Launch
from pipeline.config.layers import without
from pipeline.config.parts import OPEN_SECTIONS
from pipeline.config.references import fingerprints, has_expression
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError
from pipeline.migrations.configs import upgrade_config
from pipeline.system.validation import dotted, to_plain

# None of these changes what has been learnt so far, or the meaning of the best score.
CHANGEABLE_KEYS = (
    "max_env_step",
    "max_wall_seconds",
    "device",
    "callbacks",
    "loggers",
    "env.data",  # to the same contents in another place
    "env.kwargs.encoding",  # a price file's provenance shows whether it still reads the same
    "env.stop_value",
    "env.use_info_mask",  # the check of the spaces refuses it where the agent has a mask
    "learner.learning_rate",
    "learner.grad_clip_value",
    "learner.target_kl",
    "learner.compile",
    "learner.save_replay",
    "learner.her",  # but only off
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


def stored_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a saved config in today's format, under dotted keys."""
    return dotted(upgrade_config(values))


def changed_settings(then: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the old and new value of each key that two saved configs share and differ in."""
    old = stored_settings(then)
    new = stored_settings(now)
    return {key: (old[key], new[key]) for key in new if key in old and old[key] != new[key]}


def launch_record(run_dir: Path) -> dict[str, Any]:
    """Return what `launch.yaml` holds. A run can do without it."""
    try:
        record = read_yaml(run_dir / "launch.yaml")
    except ConfigError:
        return {}
    return record if isinstance(record.get("choices"), dict) else record | {"choices": {}}


def run_settings(run_dir: Path) -> dict[str, Any]:
    """Return a run's settings for a comparison, in which a variable's values are told apart."""
    settings = stored_settings(read_yaml(run_dir / "config.yaml"))
    if has_expression(settings):
        for key, fingerprint in _recorded_fingerprints(run_dir).items():
            if has_expression(settings.get(key)):
                settings[key] = f"{settings[key]} #{fingerprint}"
    return settings


def require_same_run(launch: Launch, checkpoint_config: Mapping[str, Any]) -> None:
    """Refuse a config that has moved away from the one that its checkpoint was trained under."""
    now = dotted(launch.stored)
    actual = dotted(to_plain(launch.config))  # a reference may stand for the value then given
    then = _class_defaults(launch) | stored_settings(checkpoint_config)
    for key in sorted(now.keys() | then.keys()):
        if key in (*CHANGEABLE_KEYS, "resume") or then.get(key) == now.get(key):
            continue
        if key not in actual or then.get(key) != actual[key]:
            raise ConfigError(
                f"'{key}' is {now.get(key)!r:.200}, but the run in {launch.run_dir} was trained "
                f"with {then.get(key)!r:.200}. It cannot change when resuming."
            )
    require_same_variables(launch.run_dir, fingerprints(without(launch.values, CHANGEABLE_KEYS)))


def require_same_variables(run_dir: Path, now: Mapping[str, str]) -> None:
    """Refuse a variable that has changed. `now` has the present `fingerprints` of the settings."""
    then = _recorded_fingerprints(run_dir) if now else {}
    for key, fingerprint in now.items():
        if then.get(key, fingerprint) != fingerprint:
            raise ConfigError(
                f"'{key}' comes from an environment variable, which had another value when the "
                f"run in {run_dir} was trained. Give it that value again."
            )


def _class_defaults(launch: Launch) -> dict[str, Any]:
    """A user's config class may have gained a key since the run began, with a default."""
    defaults = {
        f"{section}.{field.name}": field.default
        for section in OPEN_SECTIONS
        for field in fields(getattr(launch.config, section))
        if field.default is not MISSING
    }
    return dotted(to_plain(defaults))


def _recorded_fingerprints(run_dir: Path) -> dict[str, str]:
    recorded = launch_record(run_dir).get("fingerprints")
    return recorded if isinstance(recorded, dict) else {}
