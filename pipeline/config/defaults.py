"""Today's defaults, for the keys that a user's own group file leaves out."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.config.parts import CONF_DIR
from pipeline.config.yaml_files import read_yaml
from pipeline.system.validation import to_plain

_BASE_FILES = {"env": "env/shared/common", "evaluator": "evaluator/default", "model": "model/mlp"}
_SECTIONS = ("env", "env_manager", "model", "collector", "learner", "evaluator", "policy")


def with_defaults(values: Mapping[str, Any], conf_dir: Path) -> dict[str, Any]:
    values = to_plain(values)
    values = to_plain(_top_level()) | values
    values["checkpoint"] = _top_level()["checkpoint"] | values["checkpoint"]
    for name in _SECTIONS:
        if isinstance(section := values.get(name), dict):
            values[name] = section | {
                key: value for key, value in _defaults(name, section).items() if key not in section
            }
    return values


@functools.cache
def _top_level() -> dict[str, Any]:
    file = read_yaml(CONF_DIR / "config.yaml")
    return {key: value for key, value in file.items() if key not in ("defaults", "hydra")}


def _defaults(name: str, section: Mapping[str, Any]) -> dict[str, Any]:
    kind = section.get("type")
    if name == "learner":
        kind = "replay" if "replay_buffer_size" in section else "default"
    path = CONF_DIR / f"{_BASE_FILES.get(name, f'{name}/{kind}')}.yaml"
    if not path.is_file():
        return {}
    file = read_yaml(path)
    return {key: value for key, value in file.get(name, file).items() if key != "defaults"}
