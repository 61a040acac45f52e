"""From the `env` config to real Gymnasium envs, with plain words for what goes wrong."""

import contextlib
import importlib.util
import json
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs import registration

from pipeline.config.schema import EnvConfig
from pipeline.envs.adapters.atari import register_games, with_preprocessing
from pipeline.envs.adapters.box2d import FreshWorld
from pipeline.errors import (
    ConfigError,
    EnvCrashError,
    EnvError,
    PacelineError,
    missing_extra,
    suggest,
)
from pipeline.system.imports import bind_target, import_object

OLD_STYLE = (
    "The env follows the old Gym interface. Make it a gymnasium.Env whose "
    "reset(self, *, seed=None, options=None) returns (observation, info), and whose step returns "
    "five values: (observation, reward, terminated, truncated, info). Or wrap it in "
    "shimmy.GymV21CompatibilityV0."
)
_OLD_STYLE_SIGNS = re.compile(
    r"values to unpack \(expected 5, got 4\)"
    r"|reset\(\) got an unexpected keyword argument '(seed|options)'"
    r"|must inherit from the gymnasium.Env|inherits from `gym.Env`"
)
_OUR_FOLDER = str(Path(__file__).parent)


@dataclass(frozen=True)
class EnvSource:
    """All that a process needs to make the env, without its registration or its config."""

    spec: registration.EnvSpec
    kwargs: dict[str, Any]
    wrappers: tuple[Callable[[gym.Env], gym.Env], ...] = ()

    @classmethod
    def from_config(cls, config: EnvConfig, evaluation: bool = False) -> "EnvSource":
        spec = find_spec(config.id)
        spec = replace(spec, max_episode_steps=config.max_episode_steps or spec.max_episode_steps)
        wrappers = tuple(
            bind_target(node, f"env.wrappers[{i}]") for i, node in enumerate(config.wrappers)
        )
        data = {} if config.data is None else {"data": config.data}
        return cls(
            spec, data | config.kwargs | (config.eval_kwargs if evaluation else {}), wrappers
        )

    def make(self) -> gym.Env:
        if self.spec.entry_point is None:
            raise ConfigError(
                f"{self.spec.id} has only a vector entry point: use env_manager=vector."
            )
        with self.constructing():
            env = gym.make(self.spec, disable_env_checker=True, **self.kwargs)
            if str(self.spec.entry_point).startswith("gymnasium.envs.box2d.bipedal_walker"):
                env = FreshWorld(env)
            for wrapper in self.wrappers:
                env = wrapper(env)
            return env

    def make_vector(self, count: int) -> gym.vector.VectorEnv:
        with self.constructing():
            return gym.make_vec(self.spec, count, "vector_entry_point", **self.kwargs)

    @contextlib.contextmanager
    def constructing(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings(), _quiet_mujoco(self.spec):
                warnings.filterwarnings("ignore", module=r"gymnasium\.|importlib|pygame")
                yield
        except gym.error.DependencyNotInstalled as error:
            raise ConfigError(f"{self.spec.id} needs a package that is missing: {error}") from None
        except TypeError as error:
            unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if unknown and unknown[1] == "max_episode_steps":
                raise ConfigError(
                    f"The vector env of {self.spec.id} takes no time limit, so it cannot honour "
                    "env.max_episode_steps. Use env_manager=subprocess."
                ) from None
            if unknown and unknown[1] in self.kwargs:
                key = "env.data" if unknown[1] == "data" else f"env.kwargs.{unknown[1]}"
                raise ConfigError(f"{key}: {self.spec.id} has no option '{unknown[1]}'.") from None
            raise


def find_spec(env_id: str) -> registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        with blame(f"The module {module}", "import"):
            import_object(module, "env.id")
    register_games(name)
    if name not in gym.registry:
        versions = [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]
        if not versions:
            advice = suggest(name, gym.registry)
            advice = advice if advice.startswith("Did") else "For your own, write module:Id-v0."
            raise ConfigError(f"env.id: no env is registered as '{name}'. {advice}")
        name = max(versions, key=lambda spec: spec.version or 0).id
    spec = gym.registry[name]
    if ".box2d" in str(spec.entry_point) and not importlib.util.find_spec("Box2D"):
        raise missing_extra(name, "box2d")
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return replace(spec, entry_point=import_object(spec.entry_point, "env.id"))
    return with_preprocessing(spec)


def provenance_of(env: Any) -> dict[str, Any]:
    """What an env says it was built from, such as its data's checksum, as JSON would hold it."""
    describe = getattr(env.unwrapped, "provenance", None)
    return json.loads(json.dumps(describe())) if callable(describe) else {}


@contextlib.contextmanager
def blame(who: str, action: str) -> Iterator[None]:
    """Turn an exception from the user's code into one that says whose it is."""
    try:
        yield
    except Exception as error:
        raise failure(who, action, error) from None


def failure(who: str, action: str, error: Exception) -> PacelineError:
    if isinstance(error, EnvError):
        return type(error)(f"{who}, in {action}: {error}")
    if isinstance(error, PacelineError):
        return error
    report = traceback.TracebackException.from_exception(error)
    from_caller = report.stack[-1].filename.startswith(
        (_OUR_FOLDER, str(Path(gym.__file__).parent))
    )
    if from_caller and _OLD_STYLE_SIGNS.search(str(error)):
        return EnvError(OLD_STYLE)
    ours = (_OUR_FOLDER, contextlib.__file__)
    if theirs := [frame for frame in report.stack if not frame.filename.startswith(ours)]:
        report.stack = traceback.StackSummary.from_list(theirs)
    return EnvCrashError(f"{who} raised in {action}:\n{''.join(report.format()).rstrip()}")


@contextlib.contextmanager
def _quiet_mujoco(spec: registration.EnvSpec) -> Iterator[None]:
    """Gymnasium's own models use deprecated attributes. MuJoCo would say so, and write a log."""
    if not str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
        yield
        return
    import mujoco

    def unless_deprecation(message: str) -> None:
        if "deprecated" not in message:
            print(message, file=sys.stderr)

    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(unless_deprecation)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)
