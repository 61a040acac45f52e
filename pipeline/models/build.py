"""The model that a config's policy asks for."""

import torch

from pipeline.config.schema import Config
from pipeline.models.compute import choose_device, seeded_torch
from pipeline.models.model import Model
from pipeline.spaces.layout import Layout
from pipeline.system.seeding import derive_seed


def build_model(
    config: Config, layout: Layout, device_name: str = "cpu", device_key: str = "device"
) -> Model:
    """Build it with weights drawn from the run's seed.

    It stays in eval mode: dropout or batch statistics would make the policy that learns differ
    from the one that acted.
    """
    with seeded_torch(derive_seed(config.seed, "model")):
        model = config.policy_class.model_class(config, layout).eval()
    device = choose_device(device_name, model, device_key)
    if device.type == "cuda":
        torch.backends.cudnn.deterministic = True
        if device_key == "device":
            torch.cuda.set_device(device)
    return model.to(device)
