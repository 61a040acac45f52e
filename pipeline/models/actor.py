"""The actor: all that a collector, an evaluator, a loaded agent and an export need."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.models.architecture import Architecture
from pipeline.models.backbone import Backbone
from pipeline.models.distributions import Distribution
from pipeline.models.heads import Head
from pipeline.models.layers import MLP
from pipeline.models.normaliser import ObservationNormaliser
from pipeline.rl.data import Batch, Observations
from pipeline.spaces.observations import MASK_KEY, Arrays


class Actor(nn.Module):
    """From an observation to a distribution over actions.

    Every method but `inputs` takes observations that are already normalised. The normaliser knows
    the critics' keys too, so that a rollout is normalised once.
    """

    def __init__(
        self,
        architecture: Architecture,
        normaliser: ObservationNormaliser,
        build_head: Callable[[Architecture, int], Head],
    ) -> None:
        super().__init__()
        config = architecture.config
        sizes = [config.actor_head_hidden_size] * config.actor_head_layer_num
        self.layout = architecture.layout  # of the keys that it reads
        self.normaliser = normaliser
        self.backbone = Backbone(architecture)
        self.mlp = MLP(self.backbone.output_size, sizes, config.activation)
        self.head = build_head(architecture, self.mlp.output_size)
        self.hidden_size = self.backbone.hidden_size
        # From the head's outputs and the mask. A model puts its own method of this name here.
        self.distribution: Callable[[Tensor, Tensor | None], Distribution] = self.head.distribution

    @property
    def device(self) -> torch.device:
        return next(self.head.parameters()).device

    def inputs(self, raw: Arrays) -> Observations:
        """Normalise a batch from an env manager, on our device."""
        return self.normaliser(self.tensors(raw))

    def tensors(self, raw: Arrays) -> Observations:
        # A copy has torch's alignment; a product's last bit can depend on that.
        device = self.device
        return {key: torch.tensor(array, device=device) for key, array in raw.items()}

    def initial_hidden(self, count: int) -> Tensor:
        return torch.zeros(count, self.hidden_size, device=self.device)

    def forward(self, obs: Observations) -> Distribution:
        """Return the distribution of an actor that has no hidden state."""
        return self.read_features(self.backbone.encoder(obs), obs.get(MASK_KEY))

    def act(self, obs: Observations, hidden: Tensor) -> tuple[Distribution, Tensor]:
        """Return the distribution of one step, and the next hidden state."""
        outputs, hidden = self.outputs(obs, hidden)
        return self.distribution(outputs, obs.get(MASK_KEY)), hidden

    def outputs(self, obs: Observations, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `distribution` takes for one step, and the next hidden state."""
        features, hidden = self.backbone.step(obs, hidden)
        return self.head(self.mlp(features)), hidden

    def read_features(self, features: Tensor, mask: Tensor | None) -> Distribution:
        """Return the distribution for the backbone's features, which a critic may share."""
        return self.distribution(self.head(self.mlp(features)), mask)


def mask_of(batch: Batch) -> Tensor | None:
    """Return the joined mask of each row of a batch, if the env has one."""
    mask = batch.obs.get(MASK_KEY)
    if mask is None or batch.sequences is None:
        return mask
    return mask[batch.sequences.rows]


def reset_hidden(hidden: Tensor, starting: np.ndarray | Tensor) -> Tensor:
    """Return `hidden`, cleared for the envs that are starting an episode."""
    if not hidden.shape[1] or not starting.any():
        return hidden
    return hidden.masked_fill(torch.as_tensor(starting, device=hidden.device)[:, None], 0)
