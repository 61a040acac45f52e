"""Critics of states and of actions. Each has its own settings and observation keys."""

import itertools
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config.schema import ModelConfig
from pipeline.models.architecture import Architecture
from pipeline.models.backbone import Backbone
from pipeline.models.compute import rounded_if_allowed
from pipeline.models.layers import ACTIVATIONS, MLP, linear
from pipeline.rl.data import Observations


class ValueCritic(nn.Module):
    """V(obs). Given `shared_features`, it has no backbone, and reads that many of the actor's."""

    def __init__(self, architecture: Architecture, shared_features: int | None = None) -> None:
        super().__init__()
        config = architecture.config
        self.backbone: Backbone | None = None
        self.hidden_size = 0
        if shared_features is None:
            self.backbone = Backbone(architecture, config.critic_layer_norm)
            self.hidden_size = self.backbone.hidden_size
            input_size = self.backbone.output_size
        else:
            input_size = shared_features
        mlp = MLP(input_size, _head_sizes(config), config.activation, config.critic_layer_norm)
        output = linear(mlp.output_size, 1, gain=1)
        self.layers = nn.Sequential(*architecture.layers_before_critic(), *mlp, output)

    def forward(self, features: Tensor) -> Tensor:
        """Return (B,) values, for the features of its own backbone or of the actor's."""
        return self.layers(features).squeeze(1)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        for parameter in self.layers[-1].parameters():
            parameter.mul_(factor)


class TwinQCritic(nn.Module):
    """Two estimates of Q(obs, action). Each layer of both is one batched product."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        config = architecture.config
        layout = architecture.layout
        # The action joins the observation before the first hidden layer.
        without_mlp = type(architecture)(replace(config, encoder_hidden_size_list=()), layout)
        self.encoder = without_mlp.encoder(layer_norm=False)
        self.activation = ACTIVATIONS[config.activation]()
        self._has_layer_norm = config.critic_layer_norm
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        input_size = self.encoder.output_size + layout.codec.width
        sizes = [input_size, *config.encoder_hidden_size_list, *_head_sizes(config), 1]
        for size, width in itertools.pairwise(sizes):
            self.weights.append(torch.empty(2, size, width).uniform_(-1, 1) / size**0.5)
            self.biases.append(torch.zeros(2, 1, width))

    def forward(self, obs: Observations, action: Tensor) -> Tensor:
        """Return the values as (2, B)."""
        *hidden_layers, (last_weight, last_bias) = zip(self.weights, self.biases, strict=True)
        values = torch.cat([self.encoder(obs), action], dim=1).expand(2, -1, -1)
        with rounded_if_allowed(values):
            for weight, bias in hidden_layers:
                values = torch.baddbmm(bias, values, weight)
                if self._has_layer_norm:
                    values = functional.layer_norm(values, values.shape[-1:])
                values = self.activation(values)
        # In float32: bfloat16 cannot tell a value of 1,000 from one of 1,002.
        return (values.float() * last_weight.mT).sum(2) + last_bias.squeeze(2)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        self.weights[-1].mul_(factor)
        self.biases[-1].mul_(factor)


def _head_sizes(config: ModelConfig) -> list[int]:
    return [config.critic_head_hidden_size] * config.critic_head_layer_num
