"""The type and range of every config key. The values, and what they mean, are in `conf/`.

A policy's keys are in that policy's own file.
"""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator

from pipeline.config.parts import find_class
from pipeline.errors import ConfigError
from pipeline.system.validation import Count, Natural, Number, Positive, Share, Weight, rule

SUCCESS_KEY = "is_success"
Device = Annotated[
    str, rule(re.compile(r"auto|cpu|cuda(:\d+)?").fullmatch, "auto, cpu, cuda or cuda:N")
]
AutoOrBool = Annotated[
    Literal["auto"] | bool,
    rule(lambda x: x == "auto" or isinstance(x, bool), "auto, true or false", BeforeValidator),
]
ObservationKeys = Annotated[tuple[str, ...], rule(len, "null, or a list of at least one key")]
AgentNames = Annotated[tuple[str | int, ...], rule(len, "a list of at least one agent")]


@dataclass(frozen=True)
class AgentsConfig:
    teams: tuple[AgentNames, ...] | None
    groups: tuple[AgentNames, ...] | None
    central_critic: bool
    past_share: Share
    pool_size: Annotated[Count, rule(lambda x: 2 <= x <= 64, "between 2 and 64")]


@dataclass(frozen=True)
class EnvConfig:
    id: str
    data: str | None
    kwargs: dict[str, Any]
    eval_kwargs: dict[str, Any]
    wrappers: tuple[dict[str, Any], ...]
    train_wrappers: tuple[dict[str, Any], ...]
    info_keys: tuple[str, ...]
    info_sum_keys: tuple[str, ...]
    use_info_mask: bool
    seed_every_reset: bool
    max_episode_steps: Count | None
    stop_value: Number | None
    norm_obs: bool
    norm_obs_epsilon: Weight
    norm_reward: bool
    reward_scale: Positive | None
    agents: AgentsConfig | None = None  # only `env=pettingzoo` has this section

    def __post_init__(self) -> None:
        for key in set(self.info_keys) & set(self.info_sum_keys):
            raise ConfigError(f"'{key}' cannot be in both env.info_keys and env.info_sum_keys.")

    @property
    def is_from_python(self) -> bool:
        """Then `id` is only the name of a function, such as `<make_env>`."""
        return self.id.startswith("<")

    @property
    def info_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((SUCCESS_KEY, *self.info_keys, *self.info_sum_keys)))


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
    retry_window_seconds: Positive


@dataclass(frozen=True)
class AutoManagerConfig(SubprocessManagerConfig):
    threads: Count | None


@dataclass(frozen=True)
class EnvPoolManagerConfig(ReplayingManagerConfig):
    threads: Count | None


@dataclass(frozen=True)
class BatchedManagerConfig(ManagerConfig):
    threads: Count | None


@dataclass(frozen=True)
class InputPrefix:
    length: Count
    of: Count


@dataclass(frozen=True)
class ModelConfig:
    type: str
    actor_keys: ObservationKeys | None
    critic_keys: ObservationKeys | None
    input_prefix: InputPrefix | None
    encoder: dict[str, Any] | None
    image_channel_list: tuple[Count, ...] | None
    norm_images: bool
    window_hidden_size: Count | None
    encoder_hidden_size_list: tuple[Count, ...]
    critic_encoder_hidden_size_list: tuple[Count, ...] | None
    share_encoder: bool
    actor_head_hidden_size: Count
    actor_head_layer_num: Natural
    critic_head_hidden_size: Count
    critic_head_layer_num: Natural
    critic_layer_norm: bool
    activation: Literal["relu", "tanh", "elu", "silu"]
    sigma_type: Literal["independent", "conditioned"] | None
    log_sigma_init: Annotated[Number, rule(lambda x: -10 <= x <= 2, "between -10 and 2")] | None

    recurrent: ClassVar[bool] = False

    @property
    def sequence_length(self) -> int | None:
        """The steps in a training sequence, or None if single steps are shuffled."""
        return None


@dataclass(frozen=True)
class BoardModelConfig(ModelConfig):
    planes: Literal["first", "last"] | None


@dataclass(frozen=True)
class RecurrentModelConfig(ModelConfig):
    rnn_type: Literal["gru", "lstm"]
    rnn_hidden_size: Count
    unroll_len: Count

    recurrent: ClassVar[bool] = True

    @property
    def sequence_length(self) -> int:
        return self.unroll_len


@dataclass(frozen=True)
class PolicyConfig:
    type: str
    discount_factor: Share

    @property
    def has_critic(self) -> bool:
        return True


@dataclass(frozen=True)
class CollectorConfig:
    type: str
    env_num: Count

    kind: ClassVar[str]  # as in a policy's `collector_types`; a user's subclass inherits it
    size_key: ClassVar[str]  # the key that sets a rollout's size

    def budget(self, max_env_step: int) -> int:
        """The steps that a run will take, as far as can be known beforehand."""
        return max_env_step


@dataclass(frozen=True)
class SampleCollectorConfig(CollectorConfig):
    n_sample: Count
    stagger_episodes: bool

    kind: ClassVar[str] = "sample"
    size_key: ClassVar[str] = "n_sample"

    def __post_init__(self) -> None:
        if self.n_sample < self.env_num:
            raise ConfigError(
                f"collector.n_sample ({self.n_sample}) counts steps over all envs, so it must be "
                f"at least collector.env_num ({self.env_num})."
            )

    @property
    def rollout_length(self) -> int:
        return -(-self.n_sample // self.env_num)

    def budget(self, max_env_step: int) -> int:
        size = self.rollout_length * self.env_num
        return -(-max_env_step // size) * size


@dataclass(frozen=True)
class EpisodeCollectorConfig(CollectorConfig):
    n_episode: Count

    kind: ClassVar[str] = "episode"
    size_key: ClassVar[str] = "n_episode"

    def __post_init__(self) -> None:
        # An env with no episode to play would only pad the rollout.
        object.__setattr__(self, "env_num", min(self.env_num, self.n_episode))


@dataclass(frozen=True)
class LearnerConfig:
    type: str
    batch_size: Count
    learning_rate: Weight
    lr_schedule: Literal["constant", "linear", "cosine"]
    lr_decay_env_steps: Count | None
    min_lr_lambda: Share
    grad_clip_type: Literal["none", "clip_norm", "clip_value"] | None
    grad_clip_value: Positive
    threads: Annotated[Count, rule(lambda x: x <= 1024, "at most 1024")] | None
    compile: AutoOrBool

    kind: ClassVar[str]  # as in a policy's `learner_types`; a user's subclass inherits it
    needs_raw_obs: ClassVar[bool] = False  # or else normalised, as the acting policy saw them

    def steps_within(self, env_steps: int) -> float:
        """Estimate the steps of the optimisers in a run of that length."""
        raise NotImplementedError

    @property
    def warm_up_steps(self) -> int:
        """Steps of random actions before learning begins."""
        return 0

    @property
    def may_relabel(self) -> bool:
        """Whether steps are replayed under other goals, where the env has any."""
        return False

    @property
    def epsilon(self) -> float:
        """Adam's."""
        return 1e-8

    @property
    def kl_limit(self) -> float | None:
        """The `approx_kl` above which a step changes nothing."""
        return None


@dataclass(frozen=True)
class EpochLearnerConfig(LearnerConfig):
    epoch_per_collect: Count
    target_kl: Positive | None

    kind: ClassVar[str] = "epochs"

    def steps_within(self, env_steps: int) -> float:
        return env_steps * self.epoch_per_collect / self.batch_size

    @property
    def kl_limit(self) -> float | None:
        return self.target_kl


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
    bfloat16: bool
    her: AutoOrBool

    kind: ClassVar[str] = "replay"
    # The normaliser changes while observations sit in the replay buffer.
    needs_raw_obs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.random_collect_size > self.replay_buffer_size:
            raise ConfigError(
                f"learner.random_collect_size ({self.random_collect_size:,}) cannot be above "
                f"learner.replay_buffer_size ({self.replay_buffer_size:,})."
            )

    def steps_within(self, env_steps: int) -> float:
        return (env_steps - self.random_collect_size) * self.replay_ratio / self.batch_size

    @property
    def warm_up_steps(self) -> int:
        return self.random_collect_size

    @property
    def may_relabel(self) -> bool:
        return self.her is not False

    @property
    def epsilon(self) -> float:
        return self.adam_epsilon


@dataclass(frozen=True)
class RewardModelConfig:
    type: str

    gives_bonus: ClassVar[bool] = True


@dataclass(frozen=True)
class NoRewardModelConfig(RewardModelConfig):
    gives_bonus: ClassVar[bool] = False


@dataclass(frozen=True)
class LearntRewardModelConfig(RewardModelConfig):
    learning_rate: Weight
    batch_size: Count
    update_per_collect: Count


@dataclass(frozen=True)
class RNDConfig(LearntRewardModelConfig):
    intrinsic_reward_weight: Weight
    hidden_size_list: tuple[Count, ...]


@dataclass(frozen=True)
class EvaluatorConfig:
    enabled: bool
    metric: str
    agent: Literal["auto", "greedy", "sampled"]
    env_num: Count
    n_episode: Count
    n_episode_short: Count | None
    n_episode_confirm: Natural
    every_env_steps: Count | None
    every_seconds: Positive | None
    max_episode_steps: Count | None
    workers: Natural
    lag_updates: Count
    device: Device

    def __post_init__(self) -> None:
        if self.n_episode_short and self.n_episode_short >= self.n_episode:
            raise ConfigError(
                f"evaluator.n_episode_short ({self.n_episode_short}) must be below "
                f"evaluator.n_episode ({self.n_episode})."
            )

    @property
    def info_key(self) -> str | None:
        """The key of `info` that `metric` names, or None for the return."""
        is_return = self.metric in ("return", "eval_return")
        return None if is_return else self.metric.removeprefix("eval_info/")


@dataclass(frozen=True)
class RunnerConfig:
    type: str

    collects_ahead: ClassVar[bool] = False  # on a core of its own, with weights one update old
    several_learners: ClassVar[bool] = False


@dataclass(frozen=True)
class ParallelRunnerConfig(RunnerConfig):
    collects_ahead: ClassVar[bool] = True


@dataclass(frozen=True)
class DistributedRunnerConfig(RunnerConfig):
    timeout_seconds: Positive

    several_learners: ClassVar[bool] = True


@dataclass(frozen=True)
class CheckpointConfig:
    every_env_steps: Count
    every_seconds: Positive | None
    keep_every_env_steps: Count | None


@dataclass(frozen=True)
class CoreConfig:
    """All but the policy. It can be checked, and an env tried, before the slow import of torch."""

    seed: Natural
    device: Device
    max_env_step: Count
    max_wall_seconds: Positive | None
    resume: str | None
    init_from: str | None
    callbacks: tuple[dict[str, Any], ...]
    loggers: tuple[str | dict[str, Any], ...]
    checkpoint: CheckpointConfig
    env: EnvConfig
    env_manager: ManagerConfig
    model: ModelConfig
    collector: CollectorConfig
    learner: LearnerConfig
    reward_model: RewardModelConfig
    evaluator: EvaluatorConfig
    runner: RunnerConfig

    @property
    def env_with_metric(self) -> EnvConfig:
        """`evaluator.metric` need not be listed in `env.info_keys` as well."""
        key = self.evaluator.info_key
        if key is None or key in self.env.info_names:
            return self.env
        return replace(self.env, info_keys=(*self.env.info_keys, key))

    @property
    def budget(self) -> int:
        return self.collector.budget(self.max_env_step)


@dataclass(frozen=True)
class Config(CoreConfig):
    policy: PolicyConfig

    @property
    def policy_class(self) -> Any:
        return find_class("policy", self.policy.type)
