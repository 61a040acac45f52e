"""From `env=pettingzoo` to real envs."""

import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pipeline.config.schema import EnvConfig
from pipeline.envs.arguments import own_copy, with_own_arguments
from pipeline.envs.from_python import MakeEnv, require_function, require_new
from pipeline.envs.games.game import Game, ParallelGame, TurnBasedGame
from pipeline.envs.games.joint import JointEnv
from pipeline.envs.settings.snapshot import ModuleSettings
from pipeline.envs.source import EnvSource, attributed_to
from pipeline.errors import ConfigError, missing_extra
from pipeline.spaces.game import GameLayout
from pipeline.spaces.layout import Layout
from pipeline.system.imports import bind_target, import_object


@dataclass(frozen=True)
class GameSource(EnvSource):
    """The user's wrappers go around the PettingZoo env, and `wrappers` around the joint one."""

    game_wrappers: tuple[Callable[[Any], Any], ...] = ()
    layout: GameLayout | None = None  # until the env has been tried

    @classmethod
    def from_config(
        cls, config: EnvConfig, evaluation: bool = False, make_env: MakeEnv | None = None
    ) -> "GameSource":
        if importlib.util.find_spec("pettingzoo") is None:
            raise missing_extra("env=pettingzoo", "pettingzoo")
        if config.is_from_python:
            require_function(config.id, make_env)
            creator: Any = make_env
        else:
            creator = _creator_in(config.id)
        wrappers = tuple(
            with_own_arguments(bind_target(node, f"env.{key}[{i}]"))
            for key in (["wrappers"] if evaluation else ["wrappers", "train_wrappers"])
            for i, node in enumerate(getattr(config, key))
        )
        data = {} if config.data is None else {"data": config.data}
        name = "".join(letter for letter in config.id if letter.isalnum() or letter in "._")
        return cls(
            spec=EnvSpec(name or "Env", creator, max_episode_steps=config.max_episode_steps),
            kwargs=data | config.kwargs | (config.eval_kwargs if evaluation else {}),
            config=config,
            settings=ModuleSettings((sys.modules.get(config.id), creator, *wrappers)),
            game_wrappers=wrappers,
        )

    def for_layout(self, layout: Layout) -> "GameSource":
        assert isinstance(layout, GameLayout)
        return replace(self, layout=layout)

    def make(self) -> gym.Env:
        assert self.layout is not None
        env: gym.Env = JointEnv(self.make_game(), self.layout, self.config.info_names)
        if self.spec.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, self.spec.max_episode_steps)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return env

    def make_game(self) -> Game:
        from pettingzoo import AECEnv, ParallelEnv

        creator: Any = self.spec.entry_point
        kwargs = own_copy(self.kwargs)
        render_mode = None
        if not self._takes_render_mode(creator):
            render_mode = kwargs.pop("render_mode", None)
        with self.constructing():
            env = with_own_arguments(creator)(**kwargs)
            if not isinstance(env, AECEnv | ParallelEnv):
                raise ConfigError(
                    f"Several agents need a ParallelEnv or an AECEnv, but {self.config.id} gave "
                    f"{env!r}. For a Gymnasium env, use env=gym."
                )
            require_new(env)
            if render_mode is not None:
                env.unwrapped.render_mode = render_mode
            for wrapper in self.game_wrappers:
                env = wrapper(env)
        return ParallelGame(env) if isinstance(env, ParallelEnv) else TurnBasedGame(env)

    def _takes_render_mode(self, creator: Callable[..., Any]) -> bool:
        """If it does not, the env gets it as an attribute."""
        parameters = inspect.signature(creator).parameters
        if "render_mode" in parameters:
            return True
        if self.config.is_from_python and not isinstance(creator, type):
            return False
        return any(item.kind is item.VAR_KEYWORD for item in parameters.values())


def _creator_in(module_name: str) -> Callable[..., Any]:
    """Prefer the parallel env: where agents move at once, a turn-based one takes more steps."""
    with attributed_to(f"The module {module_name}", "import"), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        module = import_object(module_name, "env.id")
    for name in ("parallel_env", "env"):
        if callable(creator := getattr(module, name, None)):
            return creator
    raise ConfigError(
        f"env.id: {module_name} has no function parallel_env() or env(). Name a PettingZoo "
        "module, such as mpe2.simple_spread_v3."
    )
