"""Which classes the `type` of each config section stands for. They are imported when needed."""

import pkgutil
from pathlib import Path
from typing import Any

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
    "runner": {
        "distributed": ("DistributedRunnerConfig", "runners.distributed:DistributedRunner"),
        "parallel": ("ParallelRunnerConfig", "runners.parallel:ParallelRunner"),
        "serial": ("RunnerConfig", "runners.serial:SerialRunner"),
    },
}


def part_class(section: str, config: Any) -> Any:
    return pkgutil.resolve_name(f"pipeline.{PARTS[section][config.type][1]}")


def find_policy(name: str) -> Any:
    """`ppo` is the class PPO in `policies/ppo.py`. A name with a dot is the user's own class."""
    if "." in name:
        policy_class = import_object(name, "policy.type")
        if not hasattr(policy_class, "config_class"):
            raise ConfigError(
                f"policy.type: '{name}' is not a subclass of pipeline.policies.Policy."
            )
        return policy_class
    known = [path.stem for path in (CONF_DIR / "policy").glob("*.yaml")]
    if name not in known:
        raise ConfigError(f"Unknown policy.type '{name}'. {suggest(name, known)}")
    return pkgutil.resolve_name(f"pipeline.policies.{name}:{name.upper()}")
