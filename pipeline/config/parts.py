"""Which classes the `type` of each config section stands for. They are imported when needed."""

import pkgutil
from pathlib import Path
from typing import Any, Protocol

from pipeline.errors import ConfigError, suggest
from pipeline.system.imports import import_object

# Found by path: importing `conf` would find a user's own package of that name first.
CONF_DIR = Path(__file__).resolve().parents[2] / "conf"

# For each type: its config class in `schema.py`, and the class under `pipeline` that does the work.
PARTS = {
    "env_manager": {
        "auto": ("AutoManagerConfig", "envs.managers.auto:AutoManager"),
        "base": ("ReplayingManagerConfig", "envs.managers.sequential:SequentialManager"),
        "batched": ("BatchedManagerConfig", "envs.managers.batched:BatchedManager"),
        "envpool": ("EnvPoolManagerConfig", "envs.managers.envpool:EnvPoolManager"),
        "subprocess": ("SubprocessManagerConfig", "envs.managers.subprocess:SubprocessManager"),
        "vector": ("ReplayingManagerConfig", "envs.managers.vector:VectorManager"),
    },
    "model": {
        "auto": ("ModelConfig", "models.architecture:Architecture"),
        "board": ("BoardModelConfig", "models.board:BoardArchitecture"),
        "cnn": ("ModelConfig", "models.architecture:ImageArchitecture"),
        "columns": ("ModelConfig", "models.columns:ColumnArchitecture"),
        "mlp": ("ModelConfig", "models.architecture:Architecture"),
        "recurrent": ("RecurrentModelConfig", "models.recurrent:RecurrentArchitecture"),
    },
    "collector": {
        "episode": ("EpisodeCollectorConfig", "collectors.collector:EpisodeCollector"),
        "sample": ("SampleCollectorConfig", "collectors.collector:SampleCollector"),
    },
    "learner": {
        "epochs": ("EpochLearnerConfig", "learners.epochs:EpochLearner"),
        "replay": ("ReplayLearnerConfig", "learners.replay:ReplayLearner"),
    },
    "reward_model": {
        "none": ("NoRewardModelConfig", "reward_models.reward_model:NoRewardModel"),
        "rnd": ("RNDConfig", "reward_models.rnd:RND"),
    },
    "runner": {
        "distributed": ("DistributedRunnerConfig", "runners.distributed:DistributedRunner"),
        "parallel": ("ParallelRunnerConfig", "runners.parallel:ParallelRunner"),
        "serial": ("RunnerConfig", "runners.serial:SerialRunner"),
    },
}

# The sections whose `type` may name a user's class, with the class that it must extend.
OPEN_SECTIONS = {
    "policy": "pipeline.policies:Policy",
    "model": "pipeline.models.architecture:Architecture",
    "collector": "pipeline.collectors.collector:Collector",
    "learner": "pipeline.learners.learner:Learner",
    "reward_model": "pipeline.reward_models.reward_model:RewardModel",
}


class Section(Protocol):
    @property
    def type(self) -> str: ...


def part_class(section: str, config: Section) -> Any:
    """Return the class that does the work which this section of a config describes."""
    return find_class(section, config.type)


def find_class(section: str, name: str) -> Any:
    """Import the class for a section's `type`. `ppo` is the class PPO in `policies/ppo.py`."""
    if section in OPEN_SECTIONS and is_own_class(name):
        return _own_class(section, name)
    _require_known(section, name)
    return pkgutil.resolve_name(_built_in_classes(section)[name])


def config_class(section: str, name: str) -> Any:
    """Return the dataclass of a section's keys. Only a policy or a user's class imports torch."""
    if section == "policy" or (section in OPEN_SECTIONS and is_own_class(name)):
        return find_class(section, name).config_class
    _require_known(section, name)
    return _in_schema(PARTS[section][name][0])


def is_own_class(name: object) -> bool:
    """Whether a section's `type` is the dotted path of a user's class."""
    return "." in str(name)


def built_in_parent(section: str, name: str) -> str | None:
    """Return the type of the nearest built-in among the base classes of a user's class."""
    return _nearest_built_in(section, find_class(section, name))


def policy_names() -> list[str]:
    return [path.stem for path in (CONF_DIR / "policy").glob("*.yaml")]


def option_name(section: str, kind: str) -> str:
    """Return the name of the file in `conf/SECTION` that has this built-in type."""
    return "default" if (section, kind) == ("learner", "epochs") else kind


def _built_in_classes(section: str) -> dict[str, str]:
    if section == "policy":
        return {name: f"pipeline.policies.{name}:{name.upper()}" for name in policy_names()}
    return {name: f"pipeline.{path}" for name, (_, path) in PARTS[section].items()}


def _nearest_built_in(section: str, own_class: type) -> str | None:
    built_in = _built_in_classes(section)
    for base in own_class.__mro__:
        for name, path in built_in.items():
            if path == f"{base.__module__}:{base.__name__}":
                return name
    return None


def _require_known(section: str, name: str) -> None:
    known = _built_in_classes(section)
    if name not in known:
        raise ConfigError(f"Unknown {section}.type '{name:.80}'. {suggest(name, known)}")


def _own_class(section: str, name: str) -> type:
    key = f"{section}.type"
    own_class = import_object(name, key)
    base = pkgutil.resolve_name(OPEN_SECTIONS[section])
    if not isinstance(own_class, type) or not issubclass(own_class, base):
        package = base.__module__.rpartition(".")[0]
        raise ConfigError(
            f"{key}: '{name}' is not a subclass of {base.__name__}. Extend a class from {package}."
        )

    wanted = _in_schema(f"{section.title().replace('_', '')}Config")
    parent = _nearest_built_in(section, own_class)
    if parent is not None and section != "policy":  # the parent's code reads the parent's keys
        wanted = config_class(section, parent)
    own_config = getattr(own_class, "config_class", None)
    if not isinstance(own_config, type) or not issubclass(own_config, wanted):
        raise ConfigError(
            f"{key}: the config_class of '{name}' must be a frozen dataclass that extends "
            f"{wanted.__name__}."
        )
    return own_class


def _in_schema(class_name: str) -> type:
    return pkgutil.resolve_name(f"pipeline.config.schema:{class_name}")  # it imports this module
