"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature and n-step returns."""

import copy
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.compute import rounded_if_allowed
from pipeline.models.distributions import Gaussian
from pipeline.models.encoders import Encoder
from pipeline.models.layers import ACTIVATIONS
from pipeline.policies.policy import OffPolicy, OffPolicyConfig, Stats
from pipeline.rl.data import Observations, Transitions
from pipeline.rl.returns import n_step_return
from pipeline.spaces.bounds import require_two_bounds
from pipeline.spaces.layout import Layout
from pipeline.system.process_group import ProcessGroup
from pipeline.system.validation import Number, Positive, Rate

LOG_SIGMA_RANGE = (-5.0, 2.0)


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    target_theta: Rate
    alpha: Positive
    target_entropy_per_action: Number

    @property
    def has_critic(self) -> bool:
        return False  # of states. Ours value actions


class SquashedGaussian:
    """A normal, put through tanh in the dimensions that have two bounds."""

    def __init__(self, mean: Tensor, log_sigma: Tensor, bounded: Tensor) -> None:
        self._normal, self._bounded = Gaussian(mean, log_sigma, None), bounded

    def sample(self, generator: torch.Generator) -> Tensor:
        return self._squash(self._normal.sample(generator))

    def mode(self) -> Tensor:
        return self._squash(self._normal.mean)

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """Gradients flow through both."""
        mean, log_sigma = self._normal.mean, self._normal.log_sigma
        raw = torch.addcmul(mean, torch.randn_like(mean), log_sigma.exp())
        return self._squash(raw), self._raw_log_prob(raw)

    def log_prob(self, action: Tensor) -> Tensor:
        raw = action.clamp(-1 + 1e-6, 1 - 1e-6).atanh()
        return self._raw_log_prob(torch.where(self._bounded, raw, action))

    def entropy(self) -> Tensor:
        """An estimate from one sample: there is no closed form."""
        return -self.sample_with_log_prob()[1]

    def _squash(self, raw: Tensor) -> Tensor:
        return torch.where(self._bounded, raw.tanh(), raw)

    def _raw_log_prob(self, raw: Tensor) -> Tensor:
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))  # log(1 - tanh²)
        return self._normal.log_prob(raw) - (log_slope * self._bounded).sum(1)


class TwinCritics(nn.Module):
    """Q(obs, action) twice over, as (2, B). Each layer of both is one batched product."""

    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__()
        self.encoder = Encoder(replace(config.model, encoder_hidden_size_list=()), layout)
        self.activation = ACTIVATIONS[config.model.activation]()
        self._layer_norm = config.model.critic_layer_norm
        inputs = self.encoder.output_size + layout.codec.width
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for size, width in itertools.pairwise([inputs, *config.model.encoder_hidden_size_list, 1]):
            self.weights.append(torch.empty(2, size, width).uniform_(-1, 1) / size**0.5)
            self.biases.append(torch.zeros(2, 1, width))

    def forward(self, features: Tensor, action: Tensor, frozen: bool = False) -> Tensor:
        """`features` are the encoder's. If `frozen`, gradients reach only the inputs."""
        *hidden, (last_weight, last_bias) = [
            (weight.detach(), bias.detach()) if frozen else (weight, bias)
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        values = torch.cat([features, action], dim=1).expand(2, -1, -1)
        with rounded_if_allowed(values):
            for weight, bias in hidden:
                values = torch.baddbmm(bias, values, weight)
                if self._layer_norm:
                    values = functional.layer_norm(values, values.shape[-1:])
                values = self.activation(values)
        # In float32: bfloat16 cannot tell a value of 1,000 from one of 1,002.
        return (values.float() * last_weight.mT).sum(2) + last_bias.squeeze(2)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        self.weights[-1].mul_(factor)
        self.biases[-1].mul_(factor)


class SoftActorCritic(ActorCritic):
    bounded: Tensor

    def __init__(self, config: Config, layout: Layout) -> None:
        if layout.masks or any(part.options for part in layout.parts):
            raise ConfigError(
                f"policy=sac needs continuous actions and no mask, but the env takes "
                f"{layout.codec.space}. Use policy=ppo, or for discrete actions policy=dqn."
            )
        super().__init__(config, layout)
        self.critics = TwinCritics(config, layout)
        self._log_sigma_init = config.model.log_sigma_init
        self.register_buffer("bounded", torch.tensor(layout.codec.rescaled), persistent=False)

    @property
    def has_value(self) -> bool:
        return True

    def distribution(self, outputs: Tensor, mask: Tensor | None) -> SquashedGaussian:
        mean, raw = outputs.chunk(2, dim=1)
        log_sigma = (raw + self._log_sigma_init).clamp(*LOG_SIGMA_RANGE)
        return SquashedGaussian(mean, log_sigma, self.bounded)

    def policy(self, obs: Observations) -> SquashedGaussian:
        return self.distribution(self.actor_outputs(obs, self.initial_hidden(0))[0], None)

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        """Of the greedy action. It includes the later bonuses for entropy."""
        return self.critics(self.critics.encoder(obs), self.policy(obs).mode()).amin(0)


class SAC(OffPolicy):
    config_class = SACConfig
    model_class = SoftActorCritic
    config: SACConfig
    model: SoftActorCritic

    def __init__(self, config: SACConfig, model: Any, team: ProcessGroup) -> None:
        super().__init__(config, model, team)
        self.target_critics = copy.deepcopy(model.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor(math.log(config.alpha)))
        self._target_entropy = config.target_entropy_per_action * model.layout.codec.width

    @classmethod
    def check_config(cls, config: Config) -> None:
        super().check_config(config)
        if config.model.sigma_type != "conditioned" or config.model.type == "columns":
            raise ConfigError(
                "policy=sac needs model.sigma_type=conditioned, and not model=columns."
            )

    @classmethod
    def check_env(cls, layout: Layout) -> None:
        require_two_bounds(layout.codec, "policy=sac")

    def targets(self, batch: Transitions) -> Tensor:
        action, log_prob = self.model.policy(batch.next_obs).sample_with_log_prob()
        q_value = self.target_critics(self.target_critics.encoder(batch.next_obs), action).amin(0)
        future = torch.where(batch.terminated, 0.0, q_value - self.log_alpha.exp() * log_prob)
        return n_step_return(batch.rewards, batch.steps, future, self.config.discount_factor)

    def loss(self, batch: Transitions) -> tuple[Tensor, Stats]:
        """Three losses in one backward pass. Each reaches only its own weights."""
        critics, alpha = self.model.critics, self.log_alpha.detach().exp()
        features = critics.encoder(batch.obs)
        q_values = critics(features, batch.action)
        errors = q_values - batch.target
        q_loss = 0.5 * (batch.weight * errors.square()).sum(0).mean()

        action, log_prob = self.model.policy(batch.obs).sample_with_log_prob()
        q_new = critics(features.detach(), action, frozen=True).amin(0)
        policy_loss = (alpha * log_prob - q_new).mean()

        entropy = -log_prob.detach().mean()
        alpha_loss = self.log_alpha * (entropy - self._target_entropy)
        return q_loss + policy_loss + alpha_loss, {
            "q_loss": q_loss,
            "policy_loss": policy_loss,
            "q_value": q_values.mean(),
            "entropy": entropy,
            "alpha": alpha,
            "td_error": errors.detach().abs().mean(0),
        }

    @torch.no_grad()
    def after_step(self) -> None:
        pairs = zip(self.target_critics.parameters(), self.model.critics.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.config.target_theta)

    @torch.no_grad()
    def before_update(self, env_steps: int) -> None:
        """An encoder's BatchNorm has statistics, which are no parameters."""
        pairs = zip(self.target_critics.buffers(), self.model.critics.buffers(), strict=True)
        for target, online in pairs:
            target.copy_(online)
