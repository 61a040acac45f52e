"""What a run folder knows of an env that came from Python."""

from pathlib import Path

from pipeline.config.launch import Launch
from pipeline.config.stored import launch_record
from pipeline.config.yaml_files import dump_yaml
from pipeline.envs.factory import EnvFactory
from pipeline.envs.from_python import MakeEnv
from pipeline.envs.identity.attributes import Fact, Facts
from pipeline.envs.identity.description import describe, differences
from pipeline.errors import ConfigError
from pipeline.system.files import write_atomically

_FILE = "launch.yaml"
_KEY = "env_function"
_COPIES_TO_BE_SURE = 6


def saved_description(run_dir: Path) -> Facts:
    """Empty for a registered env, and for a run of a release that kept none."""
    saved = launch_record(run_dir).get(_KEY)
    if not isinstance(saved, dict):
        return {}
    return {str(name): fact for name, fact in saved.items() if isinstance(fact, Fact)}


def changes_since(run_dir: Path, make_env: MakeEnv, envs: EnvFactory) -> str:
    """How the function's env differs from the one that the run trained in; empty if not at all."""
    saved = saved_description(run_dir)
    if not saved or not differences(saved, describe(make_env, envs)):
        return ""
    return differences(saved, describe(make_env, envs, _COPIES_TO_BE_SURE))


def checked_description(launch: Launch, envs: EnvFactory) -> Facts:
    """One for the folder to keep, if it has none yet. Refuses another env than that of its own."""
    if launch.make_env is None:
        return {}
    run_dir = launch.run_dir
    if not saved_description(run_dir):
        return describe(launch.make_env, envs)
    if changes := changes_since(run_dir, launch.make_env, envs):
        raise ConfigError(
            f"This function makes another env than the one that the run trained in: {changes}. "
            "Pass the function that it began with, or go on in a new run with "
            f"pipeline.train({ {'init_from': str(run_dir)} }, env=YOUR_FUNCTION). If the "
            f"difference does not matter, delete the entry {_KEY} from {run_dir / _FILE}."
        )
    return {}


def save_description(run_dir: Path, facts: Facts) -> None:
    write_atomically(run_dir / _FILE, dump_yaml(launch_record(run_dir) | {_KEY: facts}).encode())
