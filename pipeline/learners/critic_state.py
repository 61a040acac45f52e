"""The hidden state of a critic that has an RNN of its own. A collector runs only the actor."""

from dataclasses import replace

import torch
from torch import Tensor

from pipeline.models.actor import reset_hidden
from pipeline.models.model import Model
from pipeline.rl.data import Rollout, take_rows


@torch.no_grad()
def with_critic_hidden(
    model: Model, rollout: Rollout, hidden: Tensor | None
) -> tuple[Rollout, Tensor]:
    """Run the critic through the rollout from `hidden`, and put its states after the actor's.

    Also returns the state from which the next rollout goes on.
    """
    steps, envs = rollout.valid.shape
    if hidden is None:
        hidden = torch.zeros(envs, model.critic_hidden_size)
    hidden = hidden.to(model.device)
    before = []
    after = []
    for t in range(steps):
        hidden = reset_hidden(hidden, rollout.first[t])
        before.append(hidden)
        after.append(model.next_critic_hidden(take_rows(rollout.obs, t), hidden))
        hidden = torch.where(rollout.valid[t, :, None], after[-1], hidden)  # padding is no step
    rollout = replace(
        rollout,
        hidden=torch.cat([rollout.hidden, torch.stack(before)], dim=2),
        final_hidden=torch.cat([rollout.final_hidden, torch.stack(after)[rollout.final]], dim=1),
    )
    return rollout, hidden
