"""Keys that earlier releases lacked, and so older runs and users' own group files may too."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.config.yaml_files import read_yaml
from pipeline.system.validation import to_plain

_Additions = dict[tuple[str, str | None], dict[str, Any]]  # by a section's name and type

# With the values that behave as those releases did.
_ADDED_KEYS = {
    "callbacks": [],
    "loggers": ["tensorboard", "progress", "curve"],
    "init_from": None,
    "max_wall_seconds": None,
}
_ADDED_TO_SECTIONS: _Additions = {
    ("checkpoint", None): {"keep_every_env_steps": None, "every_seconds": 300.0},
    ("collector", "sample"): {"stagger_episodes": False},
    ("learner", "replay"): {"bfloat16": False},
    ("env", None): {
        "train_wrappers": [],
        "info_keys": [],
        "info_sum_keys": [],
        "use_info_mask": False,
        "seed_every_reset": True,
    },
    ("env_manager", "auto"): {"retry_window_seconds": 3600, "threads": None},
    ("env_manager", "subprocess"): {"retry_window_seconds": 3600},
    ("policy", "dqn"): {"huber_delta": 1.0},
    ("model", None): {"input_prefix": None, "norm_images": False},
    ("evaluator", None): {
        "enabled": True,
        "metric": "return",
        "agent": "greedy",
        "n_episode_confirm": 0,
    },
}
_BASE_FILES = {  # in `conf/`, of the sections whose types share one
    "checkpoint": "config",
    "env": "env/shared/common",
    "evaluator": "evaluator/default",
    "model": "model/mlp",
    "learner": "learner/default",
}


def with_added_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, completed so that it behaves as it did in its release."""
    return _with_jumps(_completed(values, _ADDED_TO_SECTIONS), "unchecked")


def with_defaults(values: Mapping[str, Any], conf_dir: Path) -> dict[str, Any]:
    """A new run's config, completed from `conf/` where the user's own group file lacks a key."""
    values = _completed(values, _defaults_in(conf_dir))
    if not _lacks_jumps(values):
        return values
    keywords = read_yaml(conf_dir / "env/shared/prices.yaml")["kwargs"]
    return _with_jumps(values, keywords.get("jumps", "unchecked"))


def with_checked_prices(env: Mapping[str, Any]) -> dict[str, Any]:
    """A stored `env` section, for a new run or a backtest, which reads prices as we do today."""
    env = to_plain(env)
    if isinstance(env.get("kwargs"), dict) and env["kwargs"].get("jumps") == "unchecked":
        env["kwargs"]["jumps"] = None
    return env


def _lacks_jumps(values: Mapping[str, Any]) -> bool:
    env = values.get("env")
    if not isinstance(env, dict) or not isinstance(env.get("kwargs"), dict):
        return False
    return str(env.get("id")).startswith("pipeline.tasks.trading:") and "jumps" not in env["kwargs"]


def _with_jumps(values: dict[str, Any], jumps: str | None) -> dict[str, Any]:
    if _lacks_jumps(values):
        values["env"]["kwargs"] = values["env"]["kwargs"] | {"jumps": jumps}
    return values


def _completed(values: Mapping[str, Any], additions: _Additions) -> dict[str, Any]:
    values = to_plain(_ADDED_KEYS) | dict(values)
    if isinstance(learner := values.get("learner"), dict):
        kind = "replay" if "replay_buffer_size" in learner else "epochs"
        values["learner"] = {"type": kind} | learner
    for (name, variant), added in additions.items():
        if isinstance(section := values.get(name), dict) and variant in (None, section.get("type")):
            values[name] = to_plain(added) | section
    return values


@functools.cache
def _defaults_in(conf_dir: Path) -> _Additions:
    """A sweep's copy of `conf/` may itself be older than a key."""
    additions = {}
    for (name, variant), added in _ADDED_TO_SECTIONS.items():
        path = conf_dir / name / f"{variant}.yaml"
        file = read_yaml(path if path.exists() else conf_dir / f"{_BASE_FILES[name]}.yaml")
        section = file.get(name, file)  # a file may be written for the whole config
        additions[name, variant] = {key: section.get(key, old) for key, old in added.items()}
    return additions
