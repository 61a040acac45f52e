"""The model of every on-policy algorithm."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.config.schema import Config, ModelConfig, RecurrentModelConfig
from pipeline.errors import ConfigError
from pipeline.models.action_head import ActionHead
from pipeline.models.columns import ColumnEncoder, ColumnHead, TableRow, check_columns_model
from pipeline.models.distributions import Distribution
from pipeline.models.encoders import Encoder
from pipeline.models.layers import MLP, linear
from pipeline.models.normaliser import ObservationNormaliser
from pipeline.models.recurrent import Memory
from pipeline.rl.data import Minibatch, Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY, Arrays


class Tower(nn.Module):
    """An encoder, and the memory after it if there is one."""

    def __init__(self, config: ModelConfig, layout: Layout, layer_norm: bool = False) -> None:
        super().__init__()
        encoder = ColumnEncoder if config.type == "columns" else Encoder
        self.encoder: Encoder | ColumnEncoder = encoder(config, layout, layer_norm)
        self.memory, self.output_size, self.state_size = None, self.encoder.output_size, 0
        if isinstance(config, RecurrentModelConfig):
            self.memory = Memory(config, self.output_size)
            self.output_size, self.state_size = self.memory.output_size, self.memory.state_size

    def step(self, obs: Observations, state: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(obs)
        return (features, state) if self.memory is None else self.memory.step(features, state)

    def forward(self, batch: Minibatch, state_columns: slice) -> Tensor:
        features = self.encoder(batch.obs)
        if self.memory is None or batch.sequences is None:
            return features
        state, first, rows = batch.sequences
        return self.memory.unroll(features, state[:, state_columns], first)[rows]


class ActorCritic(nn.Module):
    """Every method but `inputs` takes observations that `normaliser` has already seen to."""

    value_unit: Tensor  # one unit of the critic's output, in training rewards
    reward_unit: Tensor  # one unit of training reward, in the env's own rewards

    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__()
        model, self.layout = config.model, layout
        if model.type == "cnn" and all(field.kind != "image" for field in layout.fields):
            raise ConfigError(
                f"model=cnn needs a uint8 image, but the env gives {layout.observation_space}."
            )
        if by_column := model.type == "columns":
            check_columns_model(model, layout, config.env.norm_obs)
        self.normaliser = ObservationNormaliser(config.env, layout)
        self.tower = Tower(model, layout)
        actor_sizes = [model.actor_head_hidden_size] * model.actor_head_layer_num
        self.actor = MLP(self.tower.output_size, actor_sizes, model.activation)
        size = self.actor.output_size
        self.head = ColumnHead(layout, size) if by_column else ActionHead(model, layout.parts, size)
        self.critic_tower: Tower | None = None
        self.critic: nn.Sequential | None = None
        if config.policy.has_critic:
            self._add_critic(model)
        self.memory_size = self.tower.state_size * (1 if self.critic_tower is None else 2)
        self._actor_state = slice(self.tower.state_size)
        self._critic_state = slice(self.memory_size - self.tower.state_size, None)
        self.unroll_len = getattr(model, "unroll_len", 1)
        self.register_buffer("value_unit", torch.ones(()))
        self.register_buffer("reward_unit", torch.ones(()))

    @property
    def device(self) -> torch.device:
        return self.value_unit.device

    @property
    def has_value(self) -> bool:
        return self.critic is not None

    def inputs(self, raw: Arrays) -> Observations:
        """A batch from an env manager, normalised and on our device."""
        # A copy has torch's alignment; a product's last bit can depend on that.
        device = self.device
        return self.normaliser({key: torch.tensor(raw[key], device=device) for key in raw})

    def blank_memory(self, count: int) -> Tensor:
        return torch.zeros(count, self.memory_size, device=self.device)

    def forget(self, memory: Tensor, starting: np.ndarray) -> Tensor:
        """`memory`, cleared for the envs that are starting an episode."""
        if not self.memory_size or not starting.any():
            return memory
        return memory.masked_fill(torch.tensor(starting, device=self.device)[:, None], 0)

    def forward(self, batch: Minibatch) -> tuple[Distribution, Tensor | None]:
        """The action distribution and the critic's output for each row of a minibatch."""
        features = self.tower(batch, self._actor_state)
        mask = batch.obs.get(MASK_KEY)
        if mask is not None and batch.sequences is not None:
            mask = mask[batch.sequences.rows]
        distribution = self.head.distribution(self.head(self.actor(features)), mask)
        if self.critic_tower is not None:
            features = self.critic_tower(batch, self._critic_state)
        return distribution, None if self.critic is None else self.critic(features).squeeze(1)

    def actor_outputs(self, obs: Observations, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step without the critic: what `head.distribution` takes, and the next memory."""
        if self.critic_tower is None or not self.memory_size:
            features, memory = self.tower.step(obs, memory)
        else:
            features, actor_state = self.tower.step(obs, memory[:, self._actor_state])
            critic_state = self.critic_tower.step(obs, memory[:, self._critic_state])[1]
            memory = torch.cat([actor_state, critic_state], dim=1)
        return self.head(self.actor(features)), memory

    def act(self, obs: Observations, memory: Tensor) -> tuple[Distribution, Tensor]:
        outputs, memory = self.actor_outputs(obs, memory)
        return self.head.distribution(outputs, obs.get(MASK_KEY)), memory

    def value(self, obs: Observations, memory: Tensor) -> Tensor:
        """The critic's output, (B,), in units of `value_unit`."""
        assert self.critic is not None
        tower = self.tower if self.critic_tower is None else self.critic_tower
        return self.critic(tower.step(obs, memory[:, self._critic_state])[0]).squeeze(1)

    def snapshot(self) -> dict[str, Tensor]:
        """Weights and statistics on the CPU, which further training leaves alone."""
        return {key: value.to("cpu", copy=True) for key, value in self.state_dict().items()}

    def _add_critic(self, config: ModelConfig) -> None:
        if not config.share_encoder:
            self.critic_tower = Tower(config, self.layout, config.critic_layer_norm)
        sizes = [config.critic_head_hidden_size] * config.critic_head_layer_num
        hidden = MLP(self.tower.output_size, sizes, config.activation, config.critic_layer_norm)
        self.critic = nn.Sequential(*hidden, linear(hidden.output_size, 1, gain=1))
        if config.type == "columns":
            self.critic.insert(0, TableRow())
