"""Choosing and building the env manager that a config asks for."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config.schema import Config, ReplayingManagerConfig
from pipeline.envs.managers.envpool import EnvPoolEnv
from pipeline.envs.managers.group import probe
from pipeline.envs.managers.manager import EnvManager, Roster
from pipeline.envs.managers.sequential import BaseManager
from pipeline.envs.managers.subprocess import SubprocessManager, probe_in_worker
from pipeline.envs.managers.vector import VectorManager, probe_vector
from pipeline.envs.source import EnvSource
from pipeline.errors import ConfigError
from pipeline.spaces.layout import Layout
from pipeline.system.machine import available_cores


@dataclass(frozen=True)
class EnvFactory:
    """Can be sent to a child process, which then builds the same envs."""

    config: Any  # the ManagerConfig of its `type`
    source: EnvSource
    seed: int
    role: str
    layout: Layout

    def build(self, indices: range) -> EnvManager:
        config, roster = self.config, Roster(self.seed, self.role, indices)
        if config.type in ("vector", "envpool"):
            return VectorManager(config, _vector_maker(config, self.source), self.layout, roster)
        if config.type == "batched":
            from pipeline.envs.managers.batched import BatchedManager  # MuJoCo is slow to import

            return BatchedManager(config, self.source, self.layout, roster)
        manager = SubprocessManager if config.type == "subprocess" else BaseManager
        return manager(config, self.source, self.layout, roster)


def env_factories(config: Config) -> tuple[EnvFactory, EnvFactory]:
    """The factories for training and for evaluation, once a first env has passed its checks."""
    source = EnvSource.from_config(config.env)
    manager = _resolve(config.env_manager, source)
    eval_source, eval_manager = EnvSource.from_config(config.env, evaluation=True), manager
    layout = _probe(manager, source, Roster(config.seed, "training", range(1)))
    eval_layout = layout
    if manager.type == "envpool":  # its tasks are rewrites, so Gymnasium's own give the score
        eval_manager = ReplayingManagerConfig("base", max_replay_steps=0)
    if manager.type == "envpool" or config.env.eval_kwargs:
        eval_layout = _probe(eval_manager, eval_source, Roster(config.seed, "evaluation", range(1)))
    if (layout.dtype, layout.parts) != (eval_layout.dtype, eval_layout.parts):
        raise ConfigError(
            f"The evaluation env's spaces ({eval_layout.observation_space}, "
            f"{eval_layout.codec.space}) differ from the training env's "
            f"({layout.observation_space}, {layout.codec.space})."
        )
    return (
        EnvFactory(
            manager,
            source,
            config.seed,
            "training",
            eval_layout if manager.type == "envpool" else layout,
        ),
        EnvFactory(eval_manager, eval_source, config.seed, "evaluation", eval_layout),
    )


def _resolve(config: Any, source: EnvSource) -> Any:
    spec = source.spec
    wrapped = bool(source.wrappers or spec.additional_wrappers)
    if config.type == "auto":
        native = spec.vector_entry_point is not None and not wrapped
        return replace(config, type="vector" if native or not spec.entry_point else "subprocess")
    return config


def _probe(config: Any, source: EnvSource, roster: Roster) -> Layout:
    if config.type == "subprocess":
        return probe_in_worker(config, source, roster)
    if config.type in ("vector", "envpool"):
        return probe_vector(_vector_maker(config, source), roster)
    if config.type == "batched":
        from pipeline.envs.managers.batched import require_batchable

        require_batchable(source)
    return probe(source, roster)


def _vector_maker(config: Any, source: EnvSource) -> Any:
    if config.type == "envpool":
        return functools.partial(EnvPoolEnv, source, config.threads or available_cores())
    if source.spec.vector_entry_point is None:
        raise ConfigError(
            f"{source.spec.id} has no vector entry point: use env_manager=subprocess or base."
        )
    if source.wrappers or source.spec.additional_wrappers:
        raise ConfigError(
            "env.wrappers apply to single envs, which env_manager=vector never makes."
        )
    return source.make_vector
