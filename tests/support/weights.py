"""A policy of single weights, whose updates can be worked by hand."""

import torch
from torch import nn

from pipeline.learners.update import Update
from pipeline.policies import Policy, ProcessGroup
from tests.support.rig import make_config

RATE = torch.tensor(0.1, dtype=torch.float64)


class Weights(Policy):
    """One weight of 0 for each name. `groups` is a function of the policy."""

    def __init__(self, groups, names="ab", process_group=None):
        super().__init__(None, None, process_group or ProcessGroup())
        self._groups = groups
        for name in names:
            setattr(self, name, nn.Parameter(torch.zeros(())))

    def parameter_groups(self):
        return self._groups(self)

    def targets(self, rollout):
        raise NotImplementedError

    def values(self):
        return [self.a.item(), self.b.item()]


def update_for(policy, *overrides):
    return Update(make_config("learner.grad_clip_type=none", *overrides).learner, policy)


def step(update, number=1, batch=None):
    return update(batch, RATE, update.due(number))
