"""The type and range of every config key. The values, and what they mean, are in `conf/`.

Only a key that earlier releases lacked has a default here: the value that behaves as they did.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple


class Rule(NamedTuple):
    """A condition on a value, and the words that complete "KEY must be"."""

    holds: Callable[[Any], object]
    description: str


Count = Annotated[int, Rule(lambda x: x >= 1, "at least 1")]
Natural = Annotated[int, Rule(lambda x: x >= 0, "at least 0")]
Positive = Annotated[float, Rule(lambda x: 0 < x < math.inf, "above 0 and finite")]
Weight = Annotated[float, Rule(lambda x: 0 <= x < math.inf, "at least 0 and finite")]
Share = Annotated[float, Rule(lambda x: 0 <= x <= 1, "between 0 and 1")]
Rate = Annotated[float, Rule(lambda x: 0 < x <= 1, "above 0 and at most 1")]
Device = Annotated[
    str, Rule(re.compile(r"auto|cpu|cuda(:\d+)?").fullmatch, "auto, cpu, cuda or cuda:N")
]


@dataclass(frozen=True)
class EnvConfig:
    id: str
    data: str | None
    kwargs: dict[str, Any]
    eval_kwargs: dict[str, Any]
    wrappers: tuple[dict[str, Any], ...]
    max_episode_steps: Count | None
    stop_value: float | None
    norm_obs: bool
    norm_obs_epsilon: Positive
    norm_reward: bool
    reward_scale: Positive


@dataclass(frozen=True)
class ManagerConfig:
    type: str


@dataclass(frozen=True)
class ReplayingManagerConfig(ManagerConfig):
    max_replay_steps: Natural


@dataclass(frozen=True)
class SubprocessManagerConfig(ReplayingManagerConfig):
    workers: Count | None
    shared_memory: bool
    timeout_seconds: Positive
    max_retry: Natural


@dataclass(frozen=True)
class EnvPoolManagerConfig(ReplayingManagerConfig):
    threads: Count | None


@dataclass(frozen=True)
class BatchedManagerConfig(ManagerConfig):
    threads: Count | None


@dataclass(frozen=True)
class ModelConfig:
    type: str
    encoder: dict[str, Any] | None
    image_channel_list: tuple[Count, ...] | None
    window_hidden_size: Count | None
    encoder_hidden_size_list: tuple[Count, ...]
    share_encoder: bool
    actor_head_hidden_size: Count
    actor_head_layer_num: Natural
    critic_head_hidden_size: Count
    critic_head_layer_num: Natural
    critic_layer_norm: bool
    activation: Literal["relu", "tanh", "elu", "silu"]
    sigma_type: Literal["independent", "conditioned"]
    log_sigma_init: Annotated[float, Rule(lambda x: -10 <= x <= 2, "between -10 and 2")]


@dataclass(frozen=True)
class RecurrentModelConfig(ModelConfig):
    rnn_type: Literal["gru", "lstm"]
    rnn_hidden_size: Count
    unroll_len: Count


@dataclass(frozen=True)
class PolicyConfig:
    type: str
    discount_factor: Share

    needs_whole_episodes: ClassVar[bool] = False
    off_policy: ClassVar[bool] = False

    @property
    def has_critic(self) -> bool:
        return True


@dataclass(frozen=True)
class A2CConfig(PolicyConfig):
    gae_lambda: Share
    value_weight: Weight
    entropy_weight: Weight
    adv_norm: bool
    value_norm: bool
    target_critic_tau: Rate | None


@dataclass(frozen=True)
class PPOConfig(A2CConfig):
    clip_ratio: Rate
    dual_clip: Annotated[float, Rule(lambda x: x > 1, "above 1")] | None
    decoupled_clip: bool
    value_clip: bool
    recompute_adv: bool
    # By keyword only, so that a user's subclass can still add keys without defaults.
    discount_ramp_start: Share = field(default=0.98, kw_only=True)
    discount_ramp_env_steps: Count | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class PGConfig(PolicyConfig):
    entropy_weight: Weight
    baseline: bool
    adv_norm: bool

    needs_whole_episodes: ClassVar[bool] = True

    @property
    def has_critic(self) -> bool:
        return self.baseline


@dataclass(frozen=True)
class DQNConfig(PolicyConfig):
    nstep: Count
    dueling: bool
    target_update_freq: Count
    explore_share_end: Share
    explore_decay_env_steps: Count
    epsilon_max: Share
    epsilon_floor: Share

    off_policy: ClassVar[bool] = True

    @property
    def has_critic(self) -> bool:
        return self.dueling


@dataclass(frozen=True)
class SampleCollectorConfig:
    type: str
    env_num: Count
    n_sample: Count

    @property
    def rollout_length(self) -> int:
        return -(-self.n_sample // self.env_num)


@dataclass(frozen=True)
class EpisodeCollectorConfig:
    type: str
    env_num: Count
    n_episode: Count


@dataclass(frozen=True)
class LearnerConfig:
    batch_size: Count
    learning_rate: Weight
    lr_schedule: Literal["constant", "linear", "cosine"]
    lr_decay_env_steps: Count | None
    min_lr_lambda: Share
    grad_clip_type: Literal["none", "clip_norm", "clip_value"] | None
    grad_clip_value: Positive
    threads: Count | None


@dataclass(frozen=True)
class EpochLearnerConfig(LearnerConfig):
    epoch_per_collect: Count
    target_kl: Positive | None


@dataclass(frozen=True)
class ReplayLearnerConfig(LearnerConfig):
    adam_epsilon: Positive
    replay_buffer_size: Count
    stacked_frames: bool | None
    random_collect_size: Natural
    replay_ratio: Positive
    priority: bool
    priority_alpha: Share
    priority_beta: Share
    save_replay: bool


@dataclass(frozen=True)
class EvaluatorConfig:
    env_num: Count
    n_episode: Count
    n_episode_short: Count | None
    every_env_steps: Count | None
    every_seconds: Positive | None
    max_episode_steps: Count
    workers: Natural
    lag_updates: Count
    device: Device


@dataclass(frozen=True)
class RunnerConfig:
    type: str


@dataclass(frozen=True)
class DistributedRunnerConfig(RunnerConfig):
    timeout_seconds: Positive


@dataclass(frozen=True)
class CheckpointConfig:
    every_env_steps: Count


@dataclass(frozen=True)
class Config:
    seed: Natural
    device: Device
    max_env_step: Count
    resume: str | None
    env: EnvConfig
    env_manager: ManagerConfig
    model: ModelConfig
    policy: PolicyConfig
    collector: SampleCollectorConfig | EpisodeCollectorConfig
    learner: LearnerConfig  # the policy decides which kind
    evaluator: EvaluatorConfig
    runner: RunnerConfig
    checkpoint: CheckpointConfig

    @property
    def stacked_frames(self) -> bool:
        """Whether a replay may take the first axis of an image for time."""
        choice = getattr(self.learner, "stacked_frames", False)
        return "ALE/" in self.env.id if choice is None else choice

    @property
    def budget(self) -> int:
        """`max_env_step`, rounded up to whole rollouts where their size is known."""
        if isinstance(self.collector, EpisodeCollectorConfig):
            return self.max_env_step
        size = self.collector.rollout_length * self.collector.env_num
        return -(-self.max_env_step // size) * size


# In these sections, the key `type` says which class describes the others.
VARIANTS: dict[str, dict[str, type]] = {
    "env_manager": {
        "auto": SubprocessManagerConfig,
        "base": ReplayingManagerConfig,
        "batched": BatchedManagerConfig,
        "envpool": EnvPoolManagerConfig,
        "subprocess": SubprocessManagerConfig,
        "vector": ReplayingManagerConfig,
    },
    "model": {
        "auto": ModelConfig,
        "cnn": ModelConfig,
        "columns": ModelConfig,
        "mlp": ModelConfig,
        "recurrent": RecurrentModelConfig,
    },
    "policy": {"a2c": A2CConfig, "dqn": DQNConfig, "pg": PGConfig, "ppo": PPOConfig},
    "collector": {"episode": EpisodeCollectorConfig, "sample": SampleCollectorConfig},
    "runner": {
        "distributed": DistributedRunnerConfig,
        "parallel": RunnerConfig,
        "serial": RunnerConfig,
    },
}
