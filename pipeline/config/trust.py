"""What a run folder may make Paceline import, call or read.

The user's own runs may name anything. Any other folder may name only a class of the kind that its
key is for, or a module that registers envs, and may read no environment variable.
"""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pipeline.config.own_runs import is_own
from pipeline.config.parts import OPEN_SECTIONS, is_own_class
from pipeline.config.references import is_expression, resolved, variables
from pipeline.errors import RunError
from pipeline.system.imports import is_running_script
from pipeline.system.sources import ClassFacts, Module, class_facts, locate, registers_envs
from pipeline.system.validation import key_name, leaves

TRUST_VARIABLE = "PACELINE_TRUST"
_HOOKS = {"on_start", "on_update", "on_evaluation", "on_end"}
_IMPORTING_ENVS = ("GymV21Environment", "GymV26Environment")  # they import what a keyword names
_STOCK_GAME = re.compile(r"(mpe2|pettingzoo\.[a-z]+)\.\w+_v\d+")
_SHOWN = 5


class UntrustedError(RunError):
    """A folder that is not known as the user's own would run code, or read a variable."""


def require_trusted(
    stored: Mapping[str, Any], folder: Path, used: Mapping[str, Any] | None = None
) -> None:
    """Refuse the config of `folder`, before anything that it names is imported.

    `used` is the part of it that will take effect, where that is not the whole.
    """
    if is_vouched_for(folder):
        return
    own = is_own(stored)
    env = stored.get("env")
    is_game = isinstance(env, Mapping) and env.get("agents") is not None
    objections = [
        f"\n  {key_name(path):.80} {objection}"
        for path, value in leaves(stored if used is None else used)
        if isinstance(value, str) and (objection := _objection(path, value, folder, own, is_game))
    ]
    if objections:
        more = f"\n  and {len(objections) - _SHOWN} more" if len(objections) > _SHOWN else ""
        raise UntrustedError(
            f"{folder} is not known as a run of yours, so nothing in it was run. In its config:"
            f"{''.join(objections[:_SHOWN])}{more}\n"
            "Give those keys yourself, with the same values or others. Or, if you trust the "
            f"folder, set the environment variable {TRUST_VARIABLE}={folder}"
        )


def names_code(path: tuple, value: object) -> bool:
    """Whether this value of a config names Python code other than Paceline's own envs."""
    if path in [(section, "type") for section in OPEN_SECTIONS]:
        return is_own_class(value)
    if path == ("env", "id"):
        module = "" if str(value).startswith("<") else str(value).rpartition(":")[0]
        return module not in ("", "pipeline.tasks.trading", "pipeline.tasks.dataprep")
    return path[-1:] == ("_target_",)


def is_vouched_for(folder: Path) -> bool:
    names = filter(None, os.environ.get(TRUST_VARIABLE, "").split(os.pathsep))
    return any(folder.resolve().is_relative_to(Path(name).expanduser().resolve()) for name in names)


def _objection(path: tuple, value: str, folder: Path, own: bool, is_game: bool) -> str | None:
    """Say what this value would do that the folder may not. `own` marks a run of the user's."""
    if is_expression(value):
        if own:
            return None
        if names := variables(value):
            return f"would read the environment variable {', '.join(names)!a:.200}"
        if "${" in value.replace("\\${", "") or "\\\\${" in value:  # not just escaped text
            return f"would evaluate {value!a:.200}"
        value = resolved(value)
    if is_game and path == ("env", "id") and not value.startswith("<"):
        return _objection_to_game(value, folder, own)
    if not own and path == ("env", "id") and any(name in value for name in _IMPORTING_ENVS):
        return f"would import what env.kwargs names, through {value!a:.200}"
    if not own and path[:1] == ("env",) and "estimator" in path and path[-1] == "memory":
        return f"would have scikit-learn unpickle files in {value!a:.200}"
    if names_code(path, value):
        return _objection_to_code(path, value, folder, own)
    return None


def _objection_to_code(path: tuple, value: str, folder: Path, own: bool) -> str | None:
    is_env = path == ("env", "id")
    name = value.rpartition(":")[0] if is_env else value
    if not own and not all(part.isidentifier() for part in name.replace(":", ".").split(".")):
        return f"would import {name!a:.200}, which is no plain name"
    modules, attributes = locate(name)
    if any(_lies_in(module, folder) for module in modules):
        return f"would import {name!a:.200} from the folder itself"
    if own or not modules:  # what is nowhere cannot run, and its import will say so
        return None
    if is_running_script(modules[0].name) and not _script_has(modules[0], attributes):
        return None
    if is_env:
        if not attributes and (modules[-1].imported or _is_env_module(modules[-1])):
            return None
        return f"would import {name!a:.200}, which is not seen to register envs"
    kind, fits = _kind_for(path)
    return None if fits(class_facts(name)) else f"would call {name!a:.200}, which is not {kind}"


def _objection_to_game(name: str, folder: Path, own: bool) -> str | None:
    """The id of `env=pettingzoo` is a module, whose function makes the env."""
    if not own and not _STOCK_GAME.fullmatch(name):
        return f"would import {name!a:.200}, which is not one of PettingZoo's own envs"
    if any(_lies_in(module, folder) for module in locate(name)[0]):
        return f"would import {name!a:.200} from the folder itself"
    return None


def _lies_in(module: Module, folder: Path) -> bool:
    return module.imported is None and any(
        place.is_relative_to(folder.absolute()) or place.resolve().is_relative_to(folder.resolve())
        for place in module.places
    )


def _script_has(script: Module, attributes: list[str]) -> bool:
    return not attributes or hasattr(script.imported, attributes[0])


def _is_env_module(module: Module) -> bool:
    return not module.name.endswith(".__main__") and registers_envs(module)


def _kind_for(path: tuple) -> tuple[str, Callable[[ClassFacts], bool]]:
    """Return the kind of class that a key is for, in words and as a test."""
    match path:
        case ("policy", "type"):
            return "a Policy class", _extends("pipeline.policies.policy.Policy")
        case ("model", "type"):
            return "an Architecture class", _extends("pipeline.models.architecture.Architecture")
        case ("collector", "type"):
            return "a Collector class", _extends("pipeline.collectors.collector.Collector")
        case ("learner", "type"):
            return "a Learner class", _extends("pipeline.learners.learner.Learner")
        case ("reward_model", "type"):
            base = "pipeline.reward_models.reward_model.RewardModel"
            return "a RewardModel class", _extends(base)
        case ("model", "encoder", "_target_"):
            return "an nn.Module class", _is_network
        case ("env", "wrappers" | "train_wrappers", _, "_target_"):
            return "a gymnasium.Wrapper class", _extends("gymnasium.core.Wrapper")
        case ("callbacks", _, "_target_"):
            return "a Callback class", _is_callback
        case ("loggers", _, "_target_"):
            return "a logger class", _is_writer
    return "the class of an estimator, a network or an env", _is_argument


def _extends(base: str) -> Callable[[ClassFacts], bool]:
    return lambda facts: base in facts.names


def _is_network(facts: ClassFacts) -> bool:
    return "torch.nn.modules.module.Module" in facts.names


def _is_callback(facts: ClassFacts) -> bool:
    has_hook = bool(_HOOKS & facts.methods.keys()) and not facts.is_library
    return has_hook or "pipeline.runners.callbacks.Callback" in facts.names


def _is_writer(facts: ClassFacts) -> bool:
    """A writer needs no base class, but a library's files and streams have a `write` too."""
    if any(name.startswith("pipeline.artifacts.writers.jsonl.") for name in facts.names):
        return False  # it cuts short the metrics in whichever folder it is given
    parameters = facts.methods.get("write", ())
    return "row" in parameters if facts.is_library else bool(parameters)


def _is_argument(facts: ClassFacts) -> bool:
    """A `_target_` among keywords, which an env may build, as `env=dataprep` does its estimator."""
    return bool({"sklearn.base.BaseEstimator", "gymnasium.core.Env"} & facts.names) or (
        _is_network(facts) and not facts.is_library
    )
