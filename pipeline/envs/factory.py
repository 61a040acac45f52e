"""Building the env managers that a config asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipeline.config.parts import part_class
from pipeline.config.schema import CoreConfig, ReplayingManagerConfig
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError
from pipeline.spaces.layout import Layout

IN_THIS_PROCESS = ReplayingManagerConfig("base", max_replay_steps=0)


@dataclass(frozen=True)
class EnvFactory:
    """Can be sent to a child process, which then builds the same envs."""

    config: Any  # of the manager
    source: EnvSource
    seed: int
    role: str
    layout: Layout

    def build(
        self, indices: range, learner_is_busy: Callable[[], bool] = lambda: False
    ) -> EnvManager:
        ids = EnvIds(self.seed, self.role, indices)
        setup = ManagerSetup(self.config, self.source, self.layout, ids, learner_is_busy)
        return manager_class(self.config)(setup)


def manager_class(config: Any) -> type[EnvManager]:
    return part_class("env_manager", config)


def env_factories(config: CoreConfig) -> tuple[EnvFactory, EnvFactory]:
    """The factories for training and for evaluation, once a first env has passed its checks."""

    def probe(manager: Any, source: EnvSource, role: str) -> Layout:
        return manager_class(manager).probe(manager, source, EnvIds(config.seed, role, range(1)))

    source, eval_source = (EnvSource.from_config(config.env, flag) for flag in (False, True))
    manager = manager_class(config.env_manager).resolve(config.env_manager, source)
    exact = manager_class(manager).matches_gymnasium
    eval_manager = manager if exact else IN_THIS_PROCESS
    layout = eval_layout = probe(manager, source, "training")
    if config.env.eval_kwargs or not exact:
        eval_layout = probe(eval_manager, eval_source, "evaluation")
    if (layout.dtype, layout.parts) != (eval_layout.dtype, eval_layout.parts):
        raise ConfigError(
            f"The evaluation env's spaces ({eval_layout.observation_space}, "
            f"{eval_layout.codec.space}) differ from the training env's "
            f"({layout.observation_space}, {layout.codec.space})."
        )
    return (
        EnvFactory(manager, source, config.seed, "training", layout if exact else eval_layout),
        EnvFactory(eval_manager, eval_source, config.seed, "evaluation", eval_layout),
    )
