"""Algorithms: targets and losses, and nothing else. These names are public."""

from pipeline.config.schema import A2CConfig, PGConfig, PolicyConfig, PPOConfig
from pipeline.policies.a2c import A2C
from pipeline.policies.pg import PG
from pipeline.policies.policy import Policy
from pipeline.policies.ppo import PPO
from pipeline.rl.data import Targets

__all__ = [
    "A2C",
    "PG",
    "PPO",
    "A2CConfig",
    "PGConfig",
    "PPOConfig",
    "Policy",
    "PolicyConfig",
    "Targets",
]
