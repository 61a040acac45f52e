import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pipeline.learners.optimiser import FlatAdam, clip_gradient


@pytest.mark.parametrize("kind", ["none", "clip_norm", "clip_value"])
def test_flat_adam_equals_torchs_adam_and_clipping(kind):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    theirs, inputs = copy.deepcopy(ours), torch.randn(20, 8, 3)
    flat, plain = (
        FlatAdam(dict(ours.named_parameters()), 1e-8),
        torch.optim.Adam(theirs.parameters(), 0.01),
    )
    for batch in inputs:
        gradient = flat.gradient(ours(batch).square().sum())
        clip_gradient(gradient.values, kind, 0.1)
        flat.step(gradient, torch.tensor(0.01))
        plain.zero_grad()
        theirs(batch).square().sum().backward()
        if kind != "none":
            clip = nn.utils.clip_grad_norm_ if kind == "clip_norm" else nn.utils.clip_grad_value_
            clip(theirs.parameters(), 0.1)
        plain.step()
    assert_close(ours.state_dict(), theirs.state_dict())
