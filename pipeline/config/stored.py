"""`resume=DIR`: the saved config, and the few overrides that can apply to a run under way."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from pipeline.config.convert import dotted, stored_settings, to_plain
from pipeline.config.launch import Launch
from pipeline.config.validate import validate
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import ConfigError

# None of these changes what has been learnt so far, or the meaning of the best score.
CHANGEABLE_KEYS = (
    "max_env_step",
    "device",
    "env.stop_value",
    "checkpoint.every_env_steps",
    "evaluator.every_env_steps",
    "evaluator.every_seconds",
    "evaluator.device",
    "evaluator.workers",
    "env_manager.workers",
    "env_manager.threads",
    "env_manager.shared_memory",
    "env_manager.timeout_seconds",
    "env_manager.max_retry",
    "runner.timeout_seconds",
)


def resume_launch(overrides: list[Override]) -> Launch:
    given = {override.key_or_group: override.value() for override in overrides}
    run_dir = Path(str(given.pop("resume"))).expanduser().absolute()
    if not (run_dir / "config.yaml").is_file():
        raise ConfigError(f"resume: {run_dir} is not a run folder; it has no config.yaml.")
    values = read_yaml(run_dir / "config.yaml")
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
    return Launch(validate(values | {"resume": str(run_dir)}), run_dir, choices, notes=())


def require_same_run(launch: Launch, checkpoint_config: Mapping[str, Any]) -> None:
    """Refuse a config that has moved away from the one that its checkpoint was trained under."""
    now = dotted(to_plain(launch.config))
    then = stored_settings(checkpoint_config, type(launch.config.policy))
    for key in sorted(now.keys() | then.keys()):
        if key not in (*CHANGEABLE_KEYS, "resume") and now.get(key) != then.get(key):
            raise ConfigError(
                f"'{key}' is {now.get(key)!r}, but the run in {launch.run_dir} was trained with "
                f"{then.get(key)!r}. It cannot change when resuming."
            )
