"""A whole config from plain data: each key's own check, then the checks between keys."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeline.config.convert import from_plain
from pipeline.config.schema import (
    Config,
    EpisodeCollectorConfig,
    ReplayLearnerConfig,
    SampleCollectorConfig,
)
from pipeline.errors import ConfigError


def validate(values: Mapping[str, Any]) -> Config:
    kinds = [values.get(key) for key in ("policy", "collector")]
    if [kind.get("type") for kind in kinds if isinstance(kind, Mapping)] == ["dqn", "episode"]:
        raise ConfigError("policy=dqn does not work with collector=episode.")
    config = from_plain(Config, values)
    collector, evaluator = config.collector, config.evaluator
    if config.policy.needs_whole_episodes and not isinstance(collector, EpisodeCollectorConfig):
        raise ConfigError(
            f"policy={config.policy.type} learns from whole episodes: use collector=episode."
        )
    if isinstance(collector, SampleCollectorConfig) and collector.n_sample < collector.env_num:
        raise ConfigError(
            f"collector.n_sample ({collector.n_sample}) counts steps over all envs, so it must be "
            f"at least collector.env_num ({collector.env_num})."
        )
    if isinstance(collector, EpisodeCollectorConfig) and collector.n_episode < collector.env_num:
        # An env with no episode to play would only pad the rollout.
        config = replace(config, collector=replace(collector, env_num=collector.n_episode))
    if evaluator.n_episode_short and evaluator.n_episode_short >= evaluator.n_episode:
        raise ConfigError(
            f"evaluator.n_episode_short ({evaluator.n_episode_short}) must be below "
            f"evaluator.n_episode ({evaluator.n_episode})."
        )
    if isinstance(config.learner, ReplayLearnerConfig):
        _check_off_policy(config, config.learner)
    return config


def _check_off_policy(config: Config, learner: ReplayLearnerConfig) -> None:
    unsupported = {
        "model=recurrent": config.model.type == "recurrent",
        "runner=distributed": config.runner.type == "distributed",
        "env.norm_reward=true": config.env.norm_reward,  # old samples would keep an old scale
    }
    for setting, chosen in unsupported.items():
        if chosen:
            raise ConfigError(f"policy={config.policy.type} does not work with {setting}.")
    if learner.random_collect_size > learner.replay_buffer_size:
        raise ConfigError(
            f"learner.random_collect_size ({learner.random_collect_size:,}) cannot be above "
            f"learner.replay_buffer_size ({learner.replay_buffer_size:,})."
        )
