"""An agent and the envs that it is to play in."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from pipeline.artifacts.agent import open_checkpoint, restore_model
from pipeline.commands.evaluate.options import EnvChanges, EvaluateOptions
from pipeline.config.compose import compose
from pipeline.config.schema import Config
from pipeline.config.validate import validate
from pipeline.envs.factory import IN_THIS_PROCESS, env_factories, manager_class
from pipeline.envs.source import EnvSource, find_spec
from pipeline.errors import ConfigError
from pipeline.evaluators.evaluator import Episodes, play
from pipeline.models.compute import torch_threads
from pipeline.models.random_model import RandomModel
from pipeline.spaces.layout import Layout
from pipeline.system.seeding import derive_seed

_EPISODES = 20


class Player:
    def __init__(
        self, options: EvaluateOptions, run_dir: Path | None, make_env: Any = None
    ) -> None:
        if run_dir is None:
            checkpoint, config = {}, compose(["env=gym", "env.id=unset"]).config
        else:
            checkpoint = open_checkpoint(run_dir, options.checkpoint, for_env=True)
            config = validate(checkpoint["config"])
        if options.agent == "sampled" and config.policy_class.model_class.outputs_q_values:
            raise ConfigError(
                f"A {config.policy.type} agent has values and no probabilities, so it cannot be "
                "sampled. Use agent=greedy."
            )
        self._seed = derive_seed(options.seed, "evaluate")
        config = replace(_with_changes(config, options.env), seed=self._seed)
        self._envs, self._env_num = env_factories(config, make_env)[1], config.evaluator.env_num
        self.source, self.env_id = self._envs.source, config.env.id
        self.step_limit = options.env.max_episode_steps or config.evaluator.max_episode_steps
        self._greedy = options.agent == "greedy"
        # A run that evaluates on one episode, such as a period of prices, has no other to offer.
        single = self._greedy and config.evaluator.n_episode == 1
        self._n_episode = options.n_episode or (1 if single else _EPISODES)
        self.trained_steps: int | None = None
        self._model: Any
        if options.agent == "random":
            self._model = RandomModel(self._envs.layout)
        else:
            self._model, self.trained_steps = restore_model(checkpoint), checkpoint["env_step"]
            _require_same_spaces(self._model.layout, self._envs.layout)

    def play(self) -> Episodes:
        count = min(self._env_num, self._n_episode)
        return self._play(self._envs.build(range(count)), self._n_episode)

    def play_in(self, source: EnvSource, n_episode: int) -> Episodes:
        """One episode after another, in a single env in this process."""
        envs = replace(self._envs, config=IN_THIS_PROCESS, source=source)
        return self._play(envs.build(range(1)), n_episode)

    def _play(self, envs: Any, n_episode: int) -> Episodes:
        generator = None if self._greedy else torch.Generator().manual_seed(self._seed)
        with contextlib.closing(envs), torch_threads(1):
            return play(envs, self._model, n_episode, self.step_limit, generator)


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
    if env.is_from_python:
        manager = IN_THIS_PROCESS
    elif not manager_class(manager).runs_gymnasium_envs or env.id != old.id:
        plain = find_spec(env.id).entry_point is not None
        manager = IN_THIS_PROCESS if plain else replace(IN_THIS_PROCESS, type="vector")
    return replace(config, env=env, env_manager=manager)


def _require_same_spaces(trained: Layout, given: Layout) -> None:
    def form(layout: Layout) -> tuple:
        return layout.dtype, layout.parts, layout.codec.low.tolist(), layout.codec.high.tolist()

    if form(trained) != form(given):
        raise ConfigError(
            f"The agent does not fit this env. It observes {trained.observation_space} and acts "
            f"in {trained.codec.space}; the env has {given.observation_space} and "
            f"{given.codec.space}."
        )
