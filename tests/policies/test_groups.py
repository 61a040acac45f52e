import pytest
import torch
from torch import nn

from pipeline.errors import ConfigError
from pipeline.policies import ParameterGroup, TargetNetwork


def test_a_target_network_is_a_frozen_copy_that_takes_polyak_steps():
    online = nn.Linear(1, 1, bias=False)
    nn.init.constant_(online.weight, 2)
    target = TargetNetwork(online, tau=0.25)
    nn.init.constant_(online.weight, 10)
    assert target(torch.ones(1)) == 2
    target.follow()
    assert target(torch.ones(1)) == 4
    assert not target(torch.ones(1)).requires_grad
    assert list(target.state_dict()) == ["network.weight"]


def test_its_statistics_are_copied_whole():
    online = nn.BatchNorm1d(1)
    target = TargetNetwork(online, tau=0.25)
    online.running_mean.fill_(8)
    target.copy_buffers()
    assert target.network.running_mean == 8


@pytest.mark.parametrize(
    "option",
    [{"every": 0}, {"every": 1.5}, {"learning_rate_factor": -1}, {"grad_clip_value": 0}],
    ids=str,
)
def test_a_group_names_a_value_that_makes_no_sense(option):
    with pytest.raises(ConfigError, match=f"ParameterGroup needs .*{next(iter(option))}"):
        ParameterGroup([], print, **option)


@pytest.mark.parametrize("option", [{"every": 0}, {"tau": 2}, {"tau": -0.1}], ids=str)
def test_a_target_network_names_a_value_that_makes_no_sense(option):
    with pytest.raises(ConfigError, match=f"TargetNetwork needs .*{next(iter(option))}"):
        TargetNetwork(nn.Identity(), **option)
