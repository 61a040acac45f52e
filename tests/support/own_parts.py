"""A user's policies, learner, collector and model."""

from dataclasses import dataclass, make_dataclass
from pathlib import Path

import pipeline
from pipeline.collectors import SampleCollector, SampleCollectorConfig
from pipeline.learners import EpochLearner, EpochLearnerConfig
from pipeline.models import Architecture, ModelConfig
from pipeline.policies import A2C, PPO, Policy, PolicyConfig, PPOConfig
from pipeline.policies.dqn import DQN


@dataclass(frozen=True, kw_only=True)
class BonusConfig(PPOConfig):
    bonus: float


class Bonus(PPO):
    config_class = BonusConfig


class Grandchild(Bonus):
    pass


class Narrow(PPO):
    config_class = make_dataclass(
        "NarrowConfig", [("clip_ratio", float, 0.05)], bases=(PPOConfig,), frozen=True, kw_only=True
    )


class FewKeys(A2C):
    config_class = PolicyConfig


class Picky(PPO):
    @classmethod
    def check_config(cls, config):
        if not config.model.share_encoder:
            raise pipeline.PacelineError("Picky needs a shared encoder.")


class MyDQN(DQN):
    pass


class Orphan(Policy):
    pass


@dataclass(frozen=True)
class DiaryLearnerConfig(EpochLearnerConfig):
    diary: str = "learner.txt"


class DiaryLearner(EpochLearner):
    config_class = DiaryLearnerConfig

    def train(self, *arguments):
        with Path(self.config.diary).open("a") as file:
            file.write("u")
        return super().train(*arguments)


@dataclass(frozen=True)
class DiaryCollectorConfig(SampleCollectorConfig):
    diary: str


class DiaryCollector(SampleCollector):
    config_class = DiaryCollectorConfig

    def collect(self):
        with Path(self.config.diary).open("a") as file:
            file.write("c")
        return super().collect()


class WrongConfig(EpochLearner):
    config_class = ModelConfig


@dataclass(frozen=True)
class NormedConfig(ModelConfig):
    always_norm: bool


class Normed(Architecture):
    config_class = NormedConfig

    def encoder(self, layer_norm):
        return super().encoder(layer_norm or self.config.always_norm)
