"""`conf/reward_model`: bonuses that are added to the env's rewards. These names are public."""

from pipeline.config.schema import LearntRewardModelConfig, RewardModelConfig, RNDConfig
from pipeline.reward_models.reward_model import LearntRewardModel, RewardModel
from pipeline.reward_models.rnd import RND

__all__ = [
    "RND",
    "LearntRewardModel",
    "LearntRewardModelConfig",
    "RNDConfig",
    "RewardModel",
    "RewardModelConfig",
]
