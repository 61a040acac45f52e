"""`conf/policy`: one file for each algorithm. These names are public."""

from pipeline.config.schema import PolicyConfig
from pipeline.policies.a2c import A2C, A2CConfig
from pipeline.policies.pg import PG, PGConfig
from pipeline.policies.policy import OffPolicy, OffPolicyConfig, Policy
from pipeline.policies.ppo import PPO, PPOConfig
from pipeline.rl.data import Targets

__all__ = [
    "A2C",
    "PG",
    "PPO",
    "A2CConfig",
    "OffPolicy",
    "OffPolicyConfig",
    "PGConfig",
    "PPOConfig",
    "Policy",
    "PolicyConfig",
    "Targets",
]
