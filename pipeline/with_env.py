"""The launch for `pipeline.train(env=FUNCTION)`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.config.compose import compose
from pipeline.config.launch import Launch
from pipeline.config.layers import GROUPS, SWAPPABLE_GROUPS
from pipeline.config.overrides import as_overrides, parse_overrides
from pipeline.config.reopening import continued_launch
from pipeline.config.stored import launch_record
from pipeline.envs.from_python import MakeEnv, factory_id
from pipeline.errors import ConfigError
from pipeline.system.validation import is_under

_NEED_AN_ID = ("vector", "envpool", "batched")  # managers that not every function can run under
_TAKE_A_FUNCTION = ("gym", "pettingzoo", "board_game")  # options of `env=`


def launch_with_env(
    lines: Sequence[str], config_dir: str | Path | None, make_env: MakeEnv, group: str = "gym"
) -> Launch:
    """`group` is the option of `env=` for a new run, unless the overrides name one."""
    name = factory_id(make_env)
    given = {override.key_or_group: override.value() for override in parse_overrides(lines)}
    group = str(given.get("env", group))
    if group not in _TAKE_A_FUNCTION or "env.id" in given:
        raise ConfigError("Give the env either as a function, or by env= and env.id, not both.")
    launch = None
    if given.get("resume"):
        launch = compose(lines, config_dir)
        if not launch.core.env.is_from_python:
            raise ConfigError(f"That run's env is {launch.core.env.id}. Resume it without env=.")
    elif given.get("init_from"):
        launch = _launch_like_source(lines, config_dir, make_env)
    if launch is None:
        launch = compose([*lines, *as_overrides({"env": group, "env.id": name})], config_dir)
    return replace(launch, make_env=make_env)


def names_agents_key(lines: Sequence[str]) -> bool:
    """Whether the overrides set a key that only `env=pettingzoo` has."""
    return any(is_under(item.key_or_group, ["env.agents"]) for item in parse_overrides(lines))


def _launch_like_source(
    lines: Sequence[str], config_dir: str | Path | None, make_env: MakeEnv
) -> Launch | None:
    """Return the config of the `init_from` run, but for its env and any group that is named anew.

    Return None if that run has no config, or the overrides name another policy or experiment.
    """
    overrides = parse_overrides(lines)
    given = {item.key_or_group: item.value() for item in overrides}
    source = Path(str(given["init_from"])).expanduser().absolute()
    folder = source.parent.parent if source.is_file() else source
    choices = launch_record(folder).get("choices", {})
    named = [key for key in GROUPS if key in given and key != "env"]
    swapped = [key for key in named if given[key] != choices.get(key)]
    if not (folder / "config.yaml").is_file() or not set(swapped) <= set(SWAPPABLE_GROUPS):
        return None

    env_id = factory_id(make_env)
    kept = [
        item
        for item in overrides
        if item.key_or_group not in GROUPS and not is_under(item.key_or_group, swapped)
    ]
    launch = continued_launch(kept + parse_overrides(as_overrides({"env.id": env_id})))
    values = launch.values | {"env": _env_section(launch.values["env"], make_env, given)}
    group = "gym" if launch.core.env.agents is None else "pettingzoo"
    if choices.get("env") in _TAKE_A_FUNCTION:
        group = choices["env"]
    choices = choices | {"env": group}

    if launch.core.env_manager.type in _NEED_AN_ID and "env_manager" not in given:
        swapped.append("env_manager")
    if swapped:
        words = [
            str(item.input_line)
            for item in overrides
            if is_under(item.key_or_group, [*swapped, "init_from"])
        ]
        recipe = {"env": group, "env.id": env_id, "policy": choices.get("policy") or "ppo"}
        fresh = compose([*as_overrides(recipe), *words], config_dir)
        values |= {group: fresh.values[group] for group in swapped}
        choices |= {group: fresh.choices[group] for group in swapped}
    return replace(launch, values=values, choices=choices)


def _env_section(
    section: Mapping[str, Any], make_env: MakeEnv, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Drop the old env's options that the function does not take, or has set for itself."""

    def is_kept(key: str, option: str) -> bool:
        is_given = is_under(key, given.keys() - {"env"})
        return is_given or _takes(make_env, option)

    env = dict(section)
    for key in ("kwargs", "eval_kwargs"):
        env[key] = {
            name: value for name, value in env[key].items() if is_kept(f"env.{key}.{name}", name)
        }
    if not is_kept("env.data", "data"):
        env["data"] = None
    return env


def _takes(make_env: MakeEnv, option: str) -> bool:
    if option in getattr(make_env, "keywords", ()):  # of a partial
        return False
    try:
        inspect.signature(make_env).bind_partial(**{option: None})
    except (TypeError, ValueError):
        return False
    return True
