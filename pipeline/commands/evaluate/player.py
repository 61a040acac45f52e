"""An agent and the envs that it is to play in."""

import contextlib
import importlib.util
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from pipeline.artifacts.env_function import changes_since
from pipeline.artifacts.saved_models import open_checkpoint, restore_networks
from pipeline.commands.evaluate.options import EnvChanges, EvaluateOptions
from pipeline.config.compose import compose
from pipeline.config.schema import Config
from pipeline.config.validate import validate
from pipeline.envs.factory import IN_THIS_PROCESS, env_factories, env_source, manager_class
from pipeline.envs.from_python import MakeEnv
from pipeline.envs.source import EnvSource, find_spec
from pipeline.errors import ConfigError
from pipeline.evaluators.acting import require_sampling
from pipeline.evaluators.episodes import Episodes, play, step_limit
from pipeline.evaluators.matches import play_matches
from pipeline.models.compute import torch_threads
from pipeline.models.game import GameModel
from pipeline.models.lineup import Lineup, Players, random_players
from pipeline.models.random_actor import RandomActor
from pipeline.spaces.game import GameLayout, layout_from_plain
from pipeline.spaces.layout import Layout, with_common_masks
from pipeline.system.imports import search_current_folder
from pipeline.system.seeding import derive_seed

_EPISODES = 20


class Player:
    def __init__(
        self,
        options: EvaluateOptions,
        run_dir: Path | None,
        make_env: Any = None,
        is_game: bool = False,
    ) -> None:
        """Without a run, `is_game` says that the function makes a PettingZoo env."""
        if run_dir is None:
            checkpoint = {}
            group = "pettingzoo" if is_game or _names_a_module(options.env) else "gym"
            config = compose([f"env={group}", "env.id=unset"]).config
        else:
            replaced = _replaced_keys(options.env)
            checkpoint = open_checkpoint(run_dir, options.checkpoint, True, replaced)
            config = validate(checkpoint["config"])
        self.agent: str = options.agent
        if self.agent == "auto":
            self.agent = "sampled" if checkpoint["sampled"] else "greedy"
        if self.agent == "sampled":
            require_sampling(config, "agent")
        self.metric_key = config.evaluator.info_key
        self._trained_with = config
        self._seed = derive_seed(options.seed, "evaluate")
        config = replace(_with_changes(config, options.env), seed=self._seed)
        self._envs = env_factories(config, make_env, for_training=False)[1]
        self._env_num = config.evaluator.env_num
        self.source, self.env_id = self._envs.source, config.env.id
        self.step_limit = step_limit(
            options.env.max_episode_steps or config.evaluator.max_episode_steps, self.source
        )
        self._greedy = self.agent == "greedy"
        # A run that evaluates on one episode, such as a period of prices, has no other to offer.
        single = self._greedy and config.evaluator.n_episode == 1
        self.n_episode = options.n_episode or (1 if single else _EPISODES)
        self.trained_steps: int | None = None
        self._actor: Any
        self._players: Players = ()  # of a game, one for each group
        layout = self._envs.layout
        if options.agent == "random" and isinstance(layout, GameLayout):
            self._players = random_players(layout)
            self._actor = Lineup(layout, self._players)
        elif options.agent == "random":
            self._actor = RandomActor(layout)
        else:
            saved = layout_from_plain(checkpoint["spaces"])
            trained, given = with_common_masks(saved, self._envs.layout)
            self._envs = replace(self._envs, layout=given.arranged_like(trained))
            model = restore_networks(checkpoint | {"spaces": trained.to_plain()})
            self._actor = model.actor
            if isinstance(model, GameModel):
                self._players = model.actors
            self.trained_steps = checkpoint["env_step"]
            _require_same_spaces(model.layout, self._envs.layout)

    @property
    def layout(self) -> Layout:
        return self._envs.layout

    @property
    def opponent(self) -> str | None:
        return "random" if self._envs.layout.is_competitive else None

    def changes_to_the_env(self, run_dir: Path, make_env: MakeEnv) -> str:
        """How the function's env differs from the one that the run's own function made."""
        config = self._trained_with
        if not config.env.is_from_python:
            return ""
        source = env_source(config.env, make_env=make_env)
        return changes_since(run_dir, make_env, replace(self._envs, source=source))

    def play(self) -> Episodes:
        count = min(self._env_num, self.n_episode)
        return self._play(self._envs.build(range(count)), self.n_episode)

    def play_in(self, source: EnvSource, n_episode: int) -> Episodes:
        """One episode after another, in a single env in this process."""
        envs = replace(self._envs, config=IN_THIS_PROCESS, source=source)
        return self._play(envs.build(range(1)), n_episode)

    def _play(self, envs: Any, n_episode: int) -> Episodes:
        generator = None if self._greedy else torch.Generator().manual_seed(self._seed)
        with contextlib.closing(envs), torch_threads(1):
            if self.opponent is not None:
                rivals = [random_players(envs.layout)]
                limit = self.step_limit
                return play_matches(
                    envs, self.source, self._players, rivals, n_episode, limit, generator
                )
            return play(envs, self.source, self._actor, n_episode, self.step_limit, generator)


def _names_a_module(changes: EnvChanges) -> bool:
    """Without a run, tell a PettingZoo module, such as mpe2.simple_v3, from a Gymnasium id."""
    name = changes.id or ""
    if not re.fullmatch(r"\w+(\.\w+)*", name):
        return False
    search_current_folder()
    return "." in name or importlib.util.find_spec(name) is not None


def _replaced_keys(changes: EnvChanges) -> list[str]:
    keys = [f"env.{name}" for name in ("id", "data") if getattr(changes, name) is not None]
    sections = "kwargs", "eval_kwargs"
    return keys + [f"env.{section}.{name}" for section in sections for name in changes.kwargs]


def _with_changes(config: Config, changes: EnvChanges) -> Config:
    """The run's config with only its evaluation env left, as the user has changed it."""
    old = config.env
    env = replace(
        old,
        id=changes.id or old.id,
        data=old.data if changes.data is None else str(Path(changes.data).expanduser().absolute()),
        kwargs=old.kwargs | old.eval_kwargs | changes.kwargs,
        eval_kwargs={},
        train_wrappers=(),
        max_episode_steps=changes.max_episode_steps or old.max_episode_steps,
    )
    manager = config.env_manager
    if env.is_from_python or env.agents is not None:
        manager = IN_THIS_PROCESS
    elif not manager_class(manager).runs_gymnasium_envs or env.id != old.id:
        plain = find_spec(env.id).entry_point is not None
        manager = IN_THIS_PROCESS if plain else replace(IN_THIS_PROCESS, type="vector")
    return replace(config, env=env, env_manager=manager)


def _require_same_spaces(trained: Layout, given: Layout) -> None:
    def form(layout: Layout) -> tuple:
        return layout.dtype, layout.parts, layout.codec.low.tolist(), layout.codec.high.tolist()

    if form(trained) != form(given) or not trained.has_form_of(given):
        raise ConfigError(
            f"The agent does not fit this env. It observes {trained.observation_space} and acts "
            f"in {trained.codec.space}; the env has {given.observation_space} and "
            f"{given.codec.space}."
        )
