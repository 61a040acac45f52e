"""How far an actor is from the actions that it was shown."""

import torch
from torch import Tensor, nn

from pipeline.models.actor import Actor
from pipeline.models.distributions import Categorical, Joint
from pipeline.rl.data import Observations


class CloningLoss(nn.Module):
    """Cross-entropy for each choice, and the squared error of the greedy action for each Box.

    A likelihood would shrink a Gaussian's spread to nothing on a deterministic teacher, and leave
    fine-tuning no exploration.
    """

    low: Tensor
    high: Tensor

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor
        self._has_only_choices = all(part.options for part in actor.layout.parts)
        low, high = actor.layout.codec.row_bounds()
        self.register_buffer("low", torch.tensor(low, device=actor.device), persistent=False)
        self.register_buffer("high", torch.tensor(high, device=actor.device), persistent=False)

    def forward(self, raw: Observations, action: Tensor) -> Tensor:
        """Return the mean over the rows."""
        distribution = self.actor(self.actor.normaliser(raw))
        if self._has_only_choices:
            return -distribution.log_prob(action).mean()
        if not isinstance(distribution, Joint):
            return self._squared_error(distribution.mode(), action)
        cross_entropy = action.new_zeros(())
        greedy = []
        for _, member, columns in distribution.given(action):
            if isinstance(member, Categorical):
                cross_entropy = cross_entropy - member.log_prob(columns).mean()
                greedy.append(columns)
            else:
                greedy.append(member.mode())
        return cross_entropy + self._squared_error(torch.cat(greedy, dim=1), action)

    def _squared_error(self, greedy: Tensor, action: Tensor) -> Tensor:
        """Where the action is on a bound, going past it is no error: the env gets the bound."""
        error = greedy - action
        is_clipped = ((action >= self.high) & (error > 0)) | ((action <= self.low) & (error < 0))
        return torch.where(is_clipped, 0.0, error).square().sum(1).mean()
