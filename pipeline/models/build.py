"""The model that a config's policy asks for."""

from dataclasses import replace

import torch

from pipeline.config.schema import Config
from pipeline.models.compute import choose_device, seeded_torch
from pipeline.models.game import GameModel, group_config
from pipeline.models.model import Model
from pipeline.spaces.game import GameLayout
from pipeline.spaces.layout import Layout
from pipeline.system.seeding import derive_seed

Networks = Model | GameModel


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


def build_networks(
    config: Config, layout: Layout, device_name: str = "cpu", device_key: str = "device"
) -> Networks:
    """Build the model of a single agent, or one for each group of several."""
    if not isinstance(layout, GameLayout):
        return build_model(config, layout, device_name, device_key)
    models = []
    for index, group in enumerate(layout.groups):
        own = replace(group_config(config, group), seed=derive_seed(config.seed, "group", index))
        models.append(build_model(own, group.layout, device_name, device_key))
    return GameModel(config, layout, models).to(models[0].device)  # `auto` goes by the first
