"""A checkpoint is opaque, so only the `config.yaml` beside it may name code to import."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.config.validate import with_added_keys
from pipeline.config.yaml_files import read_yaml
from pipeline.errors import PacelineError, RunError
from pipeline.system.messages import logger

_MODEL_KEYS = ("policy.type", "model.encoder")
_ENV_KEYS = ("env.id", "env.data", "env.kwargs", "env.eval_kwargs", "env.wrappers")


def trusted_config(saved: Mapping[str, Any], run_dir: Path, for_env: bool) -> dict[str, Any]:
    """The checkpoint's config, with what names code taken from `config.yaml`, or refused."""
    config = with_added_keys({**saved, "callbacks": [], "loggers": []})
    path = run_dir / "config.yaml"
    try:
        readable = read_yaml(path)
    except PacelineError:  # an agent that names no code needs no such file
        readable = {}
    for key in _MODEL_KEYS + (_ENV_KEYS if for_env else ()):
        section, name = key.split(".")
        theirs, shown = config[section][name], readable.get(section)
        if isinstance(shown, dict) and name in shown:
            if shown[name] != theirs and key != "env.data":
                logger.warning(f"The checkpoint has another {key} than {path}, which is used.")
            config[section] = config[section] | {name: shown[name]}
        elif _names_code(key, theirs):
            raise RunError(
                f"The checkpoint's {key} is {theirs!r}, which would import code. If you trust "
                f"it, put the run's config, with that value, in {path}."
            )
    return config


def _names_code(key: str, value: Any) -> bool:
    if key == "policy.type":
        return "." in value
    if key == "env.id":
        return value.rpartition(":")[0] not in (
            "",
            "pipeline.tasks.trading",
            "pipeline.tasks.dataprep",
        )
    return key != "env.data" and "_target_" in repr(value)
