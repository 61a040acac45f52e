"""The running statistics of BatchNorm layers in a user's encoder.

Models stay in eval mode, so that the policy that learns is the one that acted. These statistics
therefore move between updates, as the observation normaliser's do.
"""

import math

import torch
from torch import nn

from pipeline.models.encoders import Encoder
from pipeline.rl.data import Observations, take_rows
from pipeline.system.process_group import ProcessGroup

_MOST_ROWS = 1024


def batch_norms(model: nn.Module) -> list[nn.Module]:
    """A frozen layer, as in a pretrained network, keeps its statistics."""
    return [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.modules.batchnorm._BatchNorm)
        and layer.track_running_stats
        and all(parameter.requires_grad for parameter in layer.parameters())
    ]


@torch.no_grad()
def update_batch_norms(model: nn.Module, obs: Observations, process_group: ProcessGroup) -> None:
    """Move the statistics by a rollout's normalised observations, one to a row."""
    layers = batch_norms(model)
    rows = len(next(iter(obs.values())))
    sample = take_rows(obs, slice(None, None, math.ceil(rows / _MOST_ROWS)))
    for layer in layers:
        layer.train()
    try:
        for encoder in model.modules():
            if isinstance(encoder, Encoder) and rows > 1:
                encoder(sample)
    finally:
        model.eval()
    for layer in layers:
        for statistic in filter(torch.is_floating_point, layer.buffers()):
            statistic.copy_(process_group.sum(statistic) / process_group.size)
