"""Building the env managers that a config asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config.parts import part_class
from pipeline.config.schema import CoreConfig, ReplayingManagerConfig
from pipeline.envs.from_python import MakeEnv
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError
from pipeline.spaces.layout import Layout, with_common_masks
from pipeline.system.messages import logger

IN_THIS_PROCESS = ReplayingManagerConfig("base", max_replay_steps=0)


@dataclass(frozen=True)
class EnvFactory:
    """Can be sent to a child process, which then builds the same envs."""

    config: Any  # of the manager
    source: EnvSource
    seed: int
    role: str
    layout: Layout
    why_not_faster: str = ""

    def build(
        self, indices: range, learner_is_busy: Callable[[], bool] = lambda: False
    ) -> EnvManager:
        ids = EnvIds(self.seed, self.role, indices)
        setup = ManagerSetup(self.config, self.source, self.layout, ids, learner_is_busy)
        return manager_class(self.config)(setup)


def manager_class(config: Any) -> type[EnvManager]:
    return part_class("env_manager", config)


def env_factories(
    config: CoreConfig, make_env: MakeEnv | None = None, for_training: bool = True
) -> tuple[EnvFactory, EnvFactory]:
    """The factories for training and for evaluation, once a first env has passed its checks."""

    def probed(manager: Any, role: str) -> EnvFactory:
        source = EnvSource.from_config(config.env_with_metric, role == "evaluation", make_env)
        manager, reason = manager_class(manager).resolve(manager, source)
        layout = manager_class(manager).probe(manager, source, EnvIds(config.seed, role, range(1)))
        return EnvFactory(manager, source, config.seed, role, layout, reason)

    training = probed(config.env_manager, "training")
    evaluation = replace(training, role="evaluation")
    if not manager_class(training.config).matches_gymnasium:
        evaluation = probed(IN_THIS_PROCESS, "evaluation")
    elif config.evaluator.enabled and (config.env.eval_kwargs or config.env.train_wrappers):
        evaluation = probed(config.env_manager, "evaluation")
    ours, theirs = with_common_masks(training.layout, evaluation.layout)
    training = replace(training, layout=ours)
    evaluation = replace(evaluation, layout=theirs)
    if (ours.dtype, ours.parts) != (theirs.dtype, theirs.parts):
        raise ConfigError(
            f"The evaluation env's spaces ({theirs.observation_space}, {theirs.codec.space}) "
            f"differ from the training env's ({ours.observation_space}, {ours.codec.space})."
        )
    if not manager_class(training.config).matches_gymnasium:
        training = replace(training, layout=theirs)
    elif config.env.train_wrappers and not ours.codec.has_bounds_of(theirs.codec):
        raise ConfigError(
            f"The evaluation env acts in {theirs.codec.space}, and the training env in "
            f"{ours.codec.space}. Move a wrapper that changes the bounds to env.wrappers."
        )
    objections = tuple(dict.fromkeys(ours.objections + theirs.objections))
    if objections and for_training and config.resume is None:  # a stored run must still open
        raise ConfigError("\n".join(objections))
    for notice in dict.fromkeys(objections + ours.notices + theirs.notices):
        logger.warning(notice)
    return training, evaluation
