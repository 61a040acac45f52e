"""`conf/policy`: one file for each algorithm. These names are public."""

from pipeline.config.schema import Config, PolicyConfig
from pipeline.policies.a2c import A2C, A2CConfig
from pipeline.policies.dqn import DQN, DQNConfig
from pipeline.policies.groups import ParameterGroup, TargetNetwork
from pipeline.policies.pg import PG, PGConfig
from pipeline.policies.policy import OffPolicy, OffPolicyConfig, Policy
from pipeline.policies.ppo import PPO, PPOConfig
from pipeline.policies.sac import SAC, SACConfig
from pipeline.rl.data import Minibatch, Rollout, Stats, Targets, Transitions
from pipeline.rl.returns import n_step_return
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Count, Positive, Rate, Share, Weight

__all__ = [
    "A2C",
    "DQN",
    "PG",
    "PPO",
    "SAC",
    "A2CConfig",
    "Config",
    "Count",
    "DQNConfig",
    "Minibatch",
    "OffPolicy",
    "OffPolicyConfig",
    "PGConfig",
    "PPOConfig",
    "ParameterGroup",
    "Policy",
    "PolicyConfig",
    "Positive",
    "ProcessGroup",
    "Rate",
    "Rollout",
    "SACConfig",
    "Share",
    "Stats",
    "TargetNetwork",
    "Targets",
    "Transitions",
    "Weight",
    "n_step_return",
]
