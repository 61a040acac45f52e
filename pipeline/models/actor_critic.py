"""An actor with a critic of states: the model of PPO, A2C and PG."""

from torch import Tensor

from pipeline.config.schema import Config
from pipeline.models.actor import mask_of
from pipeline.models.critics import ValueCritic
from pipeline.models.distributions import Distribution
from pipeline.models.model import Model
from pipeline.rl.data import Batch, Observations
from pipeline.spaces.layout import Layout


class ActorCritic(Model):
    def __init__(self, config: Config, layout: Layout) -> None:
        super().__init__(config, layout)
        self.critic: ValueCritic | None = None
        if config.policy.has_critic:
            self.value_layout = self.critic_layout()
            self.critic = self.build_value_critic(self.value_layout)
            self.critic_hidden_size = self.critic.hidden_size
        else:
            self.refuse_critic_settings(f"these settings of policy={config.policy.type}")

    def forward(self, batch: Batch) -> tuple[Distribution, Tensor | None]:
        features = self.actor.backbone(batch)
        distribution = self.actor.read_features(features, mask_of(batch))
        if self.critic is None:
            return distribution, None
        if self.critic.backbone is not None:
            features = self.critic.backbone(batch, first_column=self.actor.hidden_size)
        return distribution, self.critic(features)

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        assert self.critic is not None
        if self.critic.backbone is None:
            features, _ = self.actor.backbone.step(obs, hidden)
        else:
            features, _ = self.critic.backbone.step(obs, hidden[:, self.actor.hidden_size :])
        return self.critic(features)

    def next_critic_hidden(self, obs: Observations, critic_hidden: Tensor) -> Tensor:
        if self.critic is None or self.critic.backbone is None:
            return critic_hidden
        return self.critic.backbone.step(obs, critic_hidden)[1]
