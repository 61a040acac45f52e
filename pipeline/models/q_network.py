"""DQN's model: the actor scores every option, and plays the best one that the mask allows."""

import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.critics import ValueCritic
from pipeline.models.distributions import Categorical, Distribution, Joint
from pipeline.models.layers import POLICY_GAIN
from pipeline.models.model import Model
from pipeline.rl.data import Observations
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY


class QNetwork(Model):
    """With a duelling head, Q = V + score - mean(valid scores). Without, Q is the score.

    An action of several parts has the sum of their Q-values.
    """

    has_probabilities = False

    def __init__(self, config: Config, layout: Layout) -> None:
        name = f"policy={config.policy.type}"
        if not all(part.options for part in layout.parts):
            raise ConfigError(
                f"{name} needs discrete actions, but the env takes {layout.codec.space}. "
                "Use entry.onpolicy with policy=ppo."
            )
        if config.model.critic_keys is not None:
            raise ConfigError(f"{name} has one network: use model.actor_keys, not critic_keys.")
        super().__init__(config, layout)
        self.value_layout = self.actor.layout
        self.state_value: ValueCritic | None = None
        if config.policy.has_critic:
            self.state_value = self.build_value_critic(self.actor.layout)
        else:
            self.refuse_critic_settings("policy.dueling=false")
        # A policy's head starts small. Here that would keep the gradients of the layers below
        # under Adam's epsilon, so that they would hardly move.
        self.actor.head.output.weight.data.div_(POLICY_GAIN)

    def q_value(self, obs: Observations, action: Tensor | None = None) -> Tensor:
        """Return Q(obs, action) as (B,). With no action, return that of the best valid one."""
        features = self.actor.backbone.encoder(obs)
        scores = self.actor.read_features(features, obs.get(MASK_KEY))
        if action is None:
            action = scores.mode()
        if self.state_value is None:
            return action_score(scores, action, centred=False)
        if self.state_value.backbone is not None:
            features = self.state_value.backbone.encoder(obs)
        return self.state_value(features) + action_score(scores, action, centred=True)

    def value(self, obs: Observations, hidden: Tensor) -> Tensor:
        return self.q_value(obs)

    @torch.no_grad()
    def scale_values(self, factor: float) -> None:
        """Scale the scores. The state value, like every critic, scales itself."""
        for parameter in self.actor.head.output.parameters():
            parameter.mul_(factor)


def action_score(scores: Distribution, action: Tensor, centred: bool) -> Tensor:
    """Read logits as scores: return the action's, less the mean of the valid ones if `centred`.

    A choice that depends on another adds its score less the best one, so that the greedy action
    has the highest sum.
    """
    if isinstance(scores, Categorical):
        return _choice_score(scores, action, centred)
    assert isinstance(scores, Joint)
    terms = []
    for part, member, columns in scores.given(action):
        assert isinstance(member, Categorical)
        if part.parent is None:
            terms.append(_choice_score(member, columns, centred))
        else:
            best = _choice_score(member, member.mode(), centred=False)
            terms.append(_choice_score(member, columns, centred=False) - best)
    return torch.stack(terms).sum(0)


def _choice_score(scores: Categorical, action: Tensor, centred: bool) -> Tensor:
    valid = torch.ones_like(scores.logits) if scores.mask is None else scores.mask.float()
    values = scores.logits * valid
    chosen = values.gather(-1, action.long().unsqueeze(-1)).squeeze(-1)
    if centred:
        chosen = chosen - values.sum(-1) / valid.sum(-1).clamp(min=1)
    return chosen.sum(-1)
