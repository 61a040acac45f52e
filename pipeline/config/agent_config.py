"""The config with which a saved agent is rebuilt, and perhaps its env."""

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from pipeline.config.compose import known_keys
from pipeline.config.defaults import type_defaults, type_with_keys
from pipeline.config.launch import with_absolute_paths
from pipeline.config.layers import section_of, without
from pipeline.config.own_runs import CODE_KEYS, sections_with_own_class
from pipeline.config.parts import is_own_class
from pipeline.config.references import fingerprints, has_expression, resolved
from pipeline.config.stored import require_same_variables
from pipeline.config.trust import names_code, require_trusted
from pipeline.config.yaml_files import Values, read_yaml
from pipeline.errors import PacelineError, RunError
from pipeline.migrations.configs import upgrade_config
from pipeline.system.messages import logger
from pipeline.system.validation import dotted, leaves, to_plain

# Prefixes of the keys that the model needs, and of those that its env needs.
_FOR_MODEL = ("policy.", "model.", "env.norm_", "env.reward_scale", "env.agents")
_FOR_ENV = ("env.", "evaluator.metric", "evaluator.max_episode_steps")
_ONLY_FOR_TRAINING = ("env.train_wrappers", "env.stop_value")
_TEXT_KEYS = ("env.id", "env.data", "env.kwargs", "env.eval_kwargs", "init_from")


def agent_config(
    saved: Mapping[str, Any], run_dir: Path, for_env: bool, replaced: Collection[str] = ()
) -> Values:
    """Return a checkpoint's config, once it is trusted, with the variables that are needed read.

    The caller will overwrite the keys in `replaced`.
    """
    config = upgrade_config(to_plain(saved))
    prefixes = _FOR_MODEL + _FOR_ENV if for_env else _FOR_MODEL
    needed = [
        key
        for key, _, _ in _settings(config)
        if key.startswith(prefixes) and key not in (*_ONLY_FOR_TRAINING, *replaced)
    ]
    _take_code_from_file(config, run_dir / "config.yaml", needed)

    keywords = [key for key in replaced if key.startswith("env.kwargs.")]
    keywords += [key.replace("env.kwargs.", "env.eval_kwargs.", 1) for key in keywords]
    kept = without(config, keywords)
    used = without(kept, [key for key, _, _ in _settings(kept) if key not in needed])
    require_trusted(config, run_dir, used)
    require_same_variables(run_dir, fingerprints(used))

    kept |= {"callbacks": [], "loggers": []}
    for name in ("collector", "learner", "reward_model"):
        if is_own_class(section_of(kept, name).get("type")):
            kept[name] = _stand_in(name, kept[name])
    for key, section, name in _settings(kept):
        if key in needed:
            section[name] = resolved(section[name], key)
        elif key not in _TEXT_KEYS and has_expression(section[name]):
            section[name] = _defaults().get(key, 1)  # nothing reads it, but it must be valid
    return with_absolute_paths(kept)


def _stand_in(name: str, section: Values) -> Values:
    """Return the built-in section most like that of a user's class, which an agent never needs."""
    kind = type_with_keys(name, section)
    defaults = type_defaults(name, kind)
    return {key: section.get(key, default) for key, default in defaults.items()} | {"type": kind}


def _settings(config: Values) -> Iterator[tuple[str, Values, str]]:
    """Yield each key of the schema, with the mapping that holds it and its name there."""
    for name, value in config.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", value, inner) for inner in value)
        else:
            yield str(name), config, name


def _take_code_from_file(config: Values, path: Path, needed: Collection[str]) -> None:
    """Take the keys that name code from `config.yaml`, since a user cannot read a checkpoint."""
    readable = {}
    with contextlib.suppress(PacelineError):  # an agent that names no code needs no such file
        readable = {key: section[name] for key, section, name in _settings(read_yaml(path))}
    own_sections = sections_with_own_class(dotted(config))
    code_keys = [*CODE_KEYS, *(f"{name}.type" for name in own_sections)]
    for key, section, name in _settings(config):
        if key not in code_keys:
            continue
        if key in readable:
            if readable[key] != section[name] and key in needed and key != "env.data":
                logger.warning(f"The checkpoint has another {key} than {path}, which is used.")
            section[name] = readable[key]
        elif key in needed and _has_code(key, section[name]):
            raise RunError(
                f"The checkpoint's {key} is {section[name]!r:.200}, which would import code. If "
                f"you trust it, put the run's config, with that value, in {path}."
            )


def _has_code(key: str, value: object) -> bool:
    return any(
        names_code((*key.split("."), *path), item) and not has_expression(item)
        for path, item in leaves(value)
    )


@functools.cache
def _defaults() -> Values:
    off_policy = known_keys(["env=cartpole", "policy=dqn"], None)
    on_policy = known_keys(["env=cartpole", "policy=ppo"], None)
    return dotted(off_policy) | dotted(on_policy)
