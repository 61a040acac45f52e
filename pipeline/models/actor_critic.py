"""The actor-critic: the model of every algorithm that does not name another."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.config.parts import part_class
from pipeline.config.schema import Config
from pipeline.models.architecture import Architecture
from pipeline.models.distributions import Distribution
from pipeline.models.layers import MLP, linear, save_as
from pipeline.models.normaliser import ObservationNormaliser
from pipeline.rl.data import Minibatch, Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY, Arrays


class Backbone(nn.Module):
    """An encoder, and the RNN after it if there is one."""

    def __init__(self, architecture: Architecture, layer_norm: bool = False) -> None:
        super().__init__()
        self.encoder = architecture.encoder(layer_norm)
        self.rnn = architecture.rnn(self.encoder.output_size)
        self.output_size: int = (self.rnn or self.encoder).output_size
        self.state_size: int = self.rnn.state_size if self.rnn else 0
        save_as(self, rnn="memory")

    def step(self, obs: Observations, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(obs)
        return (features, state) if self.rnn is None else self.rnn.step(features, state)

    def forward(self, batch: Minibatch, state_columns: slice) -> Tensor:
        features = self.encoder(batch.obs)
        if self.rnn is None or batch.sequences is None:
            return features
        state, first, rows = batch.sequences
        return self.rnn.unroll(features, state[:, state_columns], first)[rows]


class ActorCritic(nn.Module):
    """Every method but `inputs` takes observations that are already normalised."""

    value_unit: Tensor  # one unit of the critic's output, in training rewards
    reward_unit: Tensor  # one unit of training reward, in the env's own rewards
    outputs_q_values = False  # for each action, in place of its probability

    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__()
        model, self.layout = config.model, layout
        architecture = part_class("model", model)(config, layout)
        self.normaliser = ObservationNormaliser(config, layout)
        self.backbone = Backbone(architecture)
        actor_sizes = [model.actor_head_hidden_size] * model.actor_head_layer_num
        self.actor = MLP(self.backbone.output_size, actor_sizes, model.activation)
        self.head = architecture.action_head(self.actor.output_size)
        self.critic_backbone: Backbone | None = None
        self.critic: nn.Sequential | None = None
        if config.policy.has_critic:
            if not model.share_encoder:
                self.critic_backbone = Backbone(architecture, model.critic_layer_norm)
            sizes = [model.critic_head_hidden_size] * model.critic_head_layer_num
            mlp = MLP(self.backbone.output_size, sizes, model.activation, model.critic_layer_norm)
            output = linear(mlp.output_size, 1, gain=1)
            self.critic = nn.Sequential(*architecture.layers_before_critic(), *mlp, output)
        self.hidden_size = self.backbone.state_size * (1 if self.critic_backbone is None else 2)
        self._actor_state = slice(self.backbone.state_size)
        self._critic_state = slice(self.hidden_size - self.backbone.state_size, None)
        self.unroll_len = getattr(model, "unroll_len", 1)
        self.register_buffer("value_unit", torch.ones(()))
        self.register_buffer("reward_unit", torch.ones(()))
        save_as(self, backbone="tower", critic_backbone="critic_tower")

    @property
    def device(self) -> torch.device:
        return self.value_unit.device

    @property
    def has_value(self) -> bool:
        return self.critic is not None

    def set_value_unit(self, unit: Tensor) -> None:
        self.value_unit = unit

    def set_reward_unit(self, unit: Tensor) -> None:
        self.reward_unit = unit

    def inputs(self, raw: Arrays) -> Observations:
        """A batch from an env manager, normalised and on our device."""
        # A copy has torch's alignment; a product's last bit can depend on that.
        device = self.device
        return self.normaliser({key: torch.tensor(raw[key], device=device) for key in raw})

    def initial_hidden(self, count: int) -> Tensor:
        return torch.zeros(count, self.hidden_size, device=self.device)

    def reset_hidden(self, hidden: Tensor, starting: np.ndarray) -> Tensor:
        """`hidden`, cleared for the envs that are starting an episode."""
        if not self.hidden_size or not starting.any():
            return hidden
        return hidden.masked_fill(torch.tensor(starting, device=self.device)[:, None], 0)

    def forward(self, batch: Minibatch) -> tuple[Distribution, Tensor | None]:
        """The action distribution and the critic's output for each row of a minibatch."""
        features = self.backbone(batch, self._actor_state)
        mask = batch.obs.get(MASK_KEY)
        if mask is not None and batch.sequences is not None:
            mask = mask[batch.sequences.rows]
        distribution = self.distribution(self.head(self.actor(features)), mask)
        if self.critic_backbone is not None:
            features = self.critic_backbone(batch, self._critic_state)
        return distribution, None if self.critic is None else self.critic(features).squeeze(1)

    def actor_outputs(self, obs: Observations, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """One step without the critic: what `distribution` takes, and the next hidden state."""
        if self.critic_backbone is None or not self.hidden_size:
            features, hidden = self.backbone.step(obs, hidden)
        else:
            features, actor_state = self.backbone.step(obs, hidden[:, self._actor_state])
            critic_state = self.critic_backbone.step(obs, hidden[:, self._critic_state])[1]
            hidden = torch.cat([actor_state, critic_state], dim=1)
        return self.head(self.actor(features)), hidden

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        return self.head.distribution(outputs, mask)

    def act(self, obs: Observations, hidden: Tensor) -> tuple[Distribution, Tensor]:
        outputs, hidden = self.actor_outputs(obs, hidden)
        return self.distribution(outputs, obs.get(MASK_KEY)), hidden

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        """The critic's output, (B,), in units of `value_unit`."""
        assert self.critic is not None
        backbone = self.backbone if self.critic_backbone is None else self.critic_backbone
        return self.critic(backbone.step(obs, hidden[:, self._critic_state])[0]).squeeze(1)

    def snapshot(self) -> dict[str, Tensor]:
        """Weights and statistics on the CPU, which further training leaves alone."""
        return {key: value.to("cpu", copy=True) for key, value in self.state_dict().items()}
