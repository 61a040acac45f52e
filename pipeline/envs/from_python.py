"""An env that came as a function, in `pipeline.train(env=...)`. The config has only its name."""

import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pipeline.errors import ConfigError, SeveralAgentsError

MakeEnv = Callable[[], gym.Env]
_made: weakref.WeakValueDictionary[int, gym.Env] = weakref.WeakValueDictionary()


def factory_id(make_env: MakeEnv) -> str:
    """What stands in `env.id`, such as `<make_env>`."""
    if isinstance(make_env, gym.Env) or not callable(make_env):
        raise ConfigError(
            f"env must be a function that makes a new env each time, not {make_env!r}. "
            'Write env=lambda: gym.make("ID"), or give the env\'s class.'
        )
    function = getattr(make_env, "func", make_env)  # of a partial
    return f"<{getattr(function, '__name__', type(function).__name__).strip('<>')}>"


def require_function(env_id: str, make_env: object) -> None:
    if make_env is None:
        raise ConfigError(
            f"This run's env came from the Python function {env_id}, which a run folder cannot "
            'hold. Pass it again: pipeline.train({"resume": DIR}, env=FUNCTION) or '
            "pipeline.evaluate(DIR, env=FUNCTION)."
        )


def factory_spec(env_id: str, make_env: Any) -> EnvSpec:
    require_function(env_id, make_env)

    def function(render_mode: str | None = None, **kwargs: Any) -> gym.Env:
        env = _checked(make_env(**kwargs))
        if render_mode is not None and env.render_mode is None:
            env.unwrapped.render_mode = render_mode
        return env

    refuse_several_agents(make_env)
    function.__name__ = env_id
    name = "".join(letter for letter in env_id if letter.isalnum()) or "Env"
    entry_point: Any = make_env if isinstance(make_env, type) else function
    return EnvSpec(name, entry_point)


def refuse_several_agents(env_or_class: object) -> None:
    kind = env_or_class if isinstance(env_or_class, type) else type(env_or_class)
    if any(base.__module__.startswith("pettingzoo.") for base in kind.__mro__):
        raise SeveralAgentsError("This is a PettingZoo env, so it needs env=pettingzoo.")


def _checked(env: Any) -> gym.Env:
    refuse_several_agents(env)
    if not isinstance(env, gym.Env):
        raise ConfigError(f"The env function must return a gymnasium.Env, not {env!r}.")
    require_new(env)
    return env


def require_new(env: Any) -> None:
    if _made.get(id(env.unwrapped)) is env.unwrapped:
        raise ConfigError(
            "The env function must make a new env each time, but it returned an old one."
        )
    _made[id(env.unwrapped)] = env.unwrapped
