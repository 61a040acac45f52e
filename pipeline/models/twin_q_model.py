"""An actor of continuous actions with twin critics of those actions, as SAC and TD3 have."""

from torch import Tensor

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.architecture import Architecture
from pipeline.models.critics import TwinQCritic
from pipeline.models.model import Model
from pipeline.rl.data import Observations
from pipeline.spaces.bounds import require_two_bounds
from pipeline.spaces.layout import Layout
from pipeline.spaces.selection import select_keys


class TwinQModel(Model):
    """A subclass chooses the actor's head."""

    def __init__(self, config: Config, layout: Layout) -> None:
        name = f"policy={config.policy.type}"
        if layout.masks or any(part.options for part in layout.parts):
            raise ConfigError(
                f"{name} needs continuous actions and no mask, but the env takes "
                f"{layout.codec.space}. Use policy=ppo, or for discrete actions policy=dqn."
            )
        if config.model.share_encoder:
            raise ConfigError(
                f"The critics of {name} share no layer with the actor: set "
                "model.share_encoder=false."
            )
        super().__init__(config, layout)
        self.critic = self.build_critic(self.critic_architecture(self.critic_layout()))
        actor_keys = config.model.actor_keys
        critic_keys = config.model.critic_keys
        both = actor_keys + critic_keys if actor_keys and critic_keys else None
        self.value_layout = select_keys(layout, both, "model.critic_keys")

    @classmethod
    def check_env(cls, config: Config, layout: Layout) -> None:
        require_two_bounds(layout.codec, f"policy={config.policy.type}")

    def build_critic(self, architecture: Architecture) -> TwinQCritic:
        return TwinQCritic(architecture)

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        """Return the lower critic's value of the greedy action."""
        return self.critic(obs, self.actor(obs).mode()).amin(0)
