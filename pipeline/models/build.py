"""The model that a config asks for."""

import torch

from pipeline.config.schema import Config
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.q_network import QNetwork
from pipeline.spaces.layout import Layout
from pipeline.system.seeding import derive_seed


def build_model(config: Config, layout: Layout) -> ActorCritic:
    """Initialised from the run's seed, without touching the caller's random state.

    It stays in eval mode: dropout or batch statistics would make the policy that learns differ
    from the one that acted.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.seed, "model"))
        return (QNetwork if config.policy.off_policy else ActorCritic)(config, layout).eval()
