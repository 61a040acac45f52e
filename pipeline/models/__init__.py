"""`conf/model`: actors, critics and their layers. These names are public."""

from pipeline.config.schema import ModelConfig
from pipeline.models.actor import Actor
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.architecture import Architecture
from pipeline.models.critics import TwinQCritic, ValueCritic
from pipeline.models.distributions import Categorical, Distribution, Gaussian, SquashedGaussian
from pipeline.models.heads import Head
from pipeline.models.model import Model
from pipeline.models.q_network import QNetwork
from pipeline.models.twin_q_model import TwinQModel

__all__ = [
    "Actor",
    "ActorCritic",
    "Architecture",
    "Categorical",
    "Distribution",
    "Gaussian",
    "Head",
    "Model",
    "ModelConfig",
    "QNetwork",
    "SquashedGaussian",
    "TwinQCritic",
    "TwinQModel",
    "ValueCritic",
]
