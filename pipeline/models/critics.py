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

    def __init__(self, architecture: Architecture, output_size: int = 1) -> None:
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
        sizes = [input_size, *config.encoder_hidden_size_list, *_head_sizes(config), output_size]
        for size, width in itertools.pairwise(sizes):
            self.weights.append(torch.empty(2, size, width).uniform_(-1, 1) / size**0.5)
            self.biases.append(torch.zeros(2, 1, width))

    def forward(self, obs: Observations, action: Tensor) -> Tensor:
        """Return the values as (2, B)."""
        features = self._features(obs, action)
        return (features * self.weights[-1].mT).sum(2) + self.biases[-1].squeeze(2)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        self.weights[-1].mul_(factor)
        self.biases[-1].mul_(factor)

    def _features(self, obs: Observations, action: Tensor) -> Tensor:
        """Return the last hidden layer as (2, B, width)."""
        *hidden_layers, _ = zip(self.weights, self.biases, strict=True)
        values = torch.cat([self.encoder(obs), action], dim=1).expand(2, -1, -1)
        with rounded_if_allowed(values):
            for weight, bias in hidden_layers:
                values = torch.baddbmm(bias, values, weight)
                if self._has_layer_norm:
                    values = functional.layer_norm(values, values.shape[-1:])
                values = self.activation(values)
        return values.float()  # bfloat16 cannot tell a value of 1,000 from one of 1,002


class CategoricalTwinQCritic(TwinQCritic):
    """Each critic gives a probability to each of several returns, its atoms. Q is their mean."""

    def __init__(self, architecture: Architecture, atom_count: int) -> None:
        super().__init__(architecture, output_size=atom_count)
        nn.init.zeros_(self.weights[-1])
        # No gradient moves them. As a parameter, they reach a target network at the same pace as
        # the weights that go with them, so its values stay true while the range widens.
        self.atoms = nn.Parameter(torch.linspace(-1, 1, atom_count), requires_grad=False)

    def forward(self, obs: Observations, action: Tensor) -> Tensor:
        return (self.logits(obs, action).softmax(2) * self.atoms).sum(2)

    def logits(self, obs: Observations, action: Tensor) -> Tensor:
        """Return them as (2, B, atoms)."""
        return torch.baddbmm(self.biases[-1], self._features(obs, action), self.weights[-1])

    @torch.no_grad()
    def widen(self, values: Tensor) -> None:
        """Spread the atoms as far as it takes to have all of `values` between them."""
        atoms = self.atoms
        low = values.amin(0).minimum(atoms[0])
        high = values.amax(0).maximum(atoms[-1])
        shares = torch.linspace(0, 1, len(atoms), device=atoms.device)
        atoms.copy_(low.lerp(high, shares))

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        self.atoms.mul_(factor)


def _head_sizes(config: ModelConfig) -> list[int]:
    return [config.critic_head_hidden_size] * config.critic_head_layer_num
