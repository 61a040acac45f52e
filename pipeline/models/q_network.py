"""Action values from the actor-critic's layers: its actor scores the options, and its critic is
the duelling head's state value. Greedy play, masks and export then work as for any other model."""

import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.distributions import Categorical, Joint
from pipeline.models.layers import POLICY_GAIN
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY


class QNetwork(ActorCritic):
    """An action of several parts has the sum of their Q-values."""

    outputs_q_values = True

    def __init__(self, config: Config, layout: Layout) -> None:
        if not all(part.options for part in layout.parts):
            raise ConfigError(
                f"policy={config.policy.type} needs discrete actions, but the env takes "
                f"{layout.codec.space}. Use entry.onpolicy with policy=ppo."
            )
        super().__init__(config, layout)
        # A policy's head starts small. Here that would keep the gradients of the layers below
        # under Adam's epsilon, so that they would hardly move.
        self.head.output.weight.data.div_(POLICY_GAIN)

    @property
    def has_value(self) -> bool:
        return True

    def q_value(self, obs: Observations, action: Tensor | None = None) -> Tensor:
        """Q(obs, action), (B,). With no action, that of the best valid one."""
        hidden = obs[self.layout.keys[0]].new_empty(0)
        features = self.backbone.step(obs, hidden)[0]
        options = self.distribution(self.head(self.actor(features)), obs.get(MASK_KEY))
        assert isinstance(options, Categorical | Joint)
        action = options.mode() if action is None else action
        if self.critic is None:
            return options.q_value(action, centred=False)
        if self.critic_backbone is not None:
            features = self.critic_backbone.step(obs, hidden)[0]
        return self.critic(features).squeeze(1) + options.q_value(action, centred=True)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        outputs = [self.head.output] if self.critic is None else [self.head.output, self.critic[-1]]
        for output in outputs:
            for parameter in output.parameters():
                parameter.mul_(factor)

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        return self.q_value(obs)
