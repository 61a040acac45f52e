import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

from pipeline.models.distributions import Categorical, Gaussian
from pipeline.models.heads import ActionHead
from pipeline.spaces.layout import Layout
from tests.support.rig import make_config

UNIT_NORMAL_PEAK = -0.5 * math.log(2 * math.pi)


def uniform(space, mask, rows=1):
    """The distribution whose logits and means are all 0, with a sigma of 1."""
    layout = Layout.from_sample(spaces.Box(0, 1, (1,)), space, mask)
    head = ActionHead(make_config("model.log_sigma_init=0").model, layout.parts, 1)
    joined = torch.tensor(layout.read(np.zeros(1), mask)["action_mask"]).expand(rows, -1)
    return head.distribution(head(torch.zeros(rows, 1)), joined)


def test_plain_distributions_equal_torchs():
    torch.manual_seed(0)
    outputs, log_sigma, action = torch.randn(5, 3), torch.randn(3), torch.randn(5, 3)
    ours, theirs = (
        Gaussian(outputs, log_sigma, None),
        torch.distributions.Normal(outputs, log_sigma.exp()),
    )
    assert_close(ours.log_prob(action), theirs.log_prob(action).sum(1))
    assert_close(ours.entropy(), theirs.entropy().sum(1))
    ours, theirs = (
        Categorical(outputs[:, None], None),
        torch.distributions.Categorical(logits=outputs),
    )
    choice = torch.tensor([0, 1, 2, 1, 0])
    assert_close(ours.log_prob(choice[:, None]), theirs.log_prob(choice))
    assert_close(ours.entropy(), theirs.entropy())


def test_samples_follow_the_masked_probabilities():
    logits = torch.tensor([1.0, 100.0, 3.0]).log().expand(20_000, 1, 3)
    choices = Categorical(logits, torch.tensor([True, False, True]))
    counts = choices.sample(torch.Generator().manual_seed(0)).long().flatten().bincount()
    assert (counts / 20_000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.01)
    assert counts[1] == 0 and choices.mode()[0] == 2


def test_one_valid_action_of_2000_is_certain():
    certain = uniform(spaces.Discrete(2000), np.arange(2000) == 1234)
    action = certain.sample(torch.Generator())
    assert (action.item(), certain.log_prob(action).item(), certain.entropy().item()) == (
        1234,
        0,
        0,
    )


def test_only_the_chosen_types_arguments_count():
    space = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (3,))])
    hybrid = uniform(space, (None, np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0]])), rows=3)
    action = torch.tensor([[0, 0, 0, 9], [1, 9, 9, 0], [2, 9, 9, 9.0]])
    assert_close(hybrid.log_prob(action), torch.tensor([2, 1, 0]) * UNIT_NORMAL_PEAK - math.log(3))
    # On average the types use one dimension.
    assert hybrid.entropy()[0].item() == pytest.approx(math.log(3) + 0.5 - UNIT_NORMAL_PEAK)


def test_a_second_choice_depends_on_the_first():
    space = spaces.Dict({"operator": spaces.Discrete(3), "column": spaces.Discrete(4)})
    columns = np.array([[1, 1, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]])  # the last operator takes none
    joint = uniform(space, {"column": columns}, rows=500)
    action = joint.sample(torch.Generator().manual_seed(0))
    pairs = {(int(operator), int(column)) for column, operator in action}
    assert pairs == {(0, 0), (0, 1), (0, 2), (0, 3), (1, 2), (2, 0)}
    assert_close(joint.log_prob(action).exp(), torch.where(action[:, 1] == 0, 1 / 12, 1 / 3))
    assert joint.entropy()[0].item() == pytest.approx(math.log(3) + math.log(4) / 3)


def test_a_chain_of_choices_ends_where_one_has_no_options():
    mask = (np.ones(2), np.array([[1, 1, 1], [0, 0, 0]]), np.ones((3, 4)))
    chain = uniform(spaces.MultiDiscrete([2, 3, 4]), mask, rows=2)
    assert_close(
        chain.log_prob(torch.tensor([[0, 1, 2], [1, 0, 0.0]])).exp(), torch.tensor([1 / 24, 1 / 2])
    )
    assert chain.entropy()[0].item() == pytest.approx(math.log(2) + math.log(12) / 2)
