import pytest
import torch

from pipeline.errors import ConfigError
from pipeline.models.build import build_model
from pipeline.models.q_network import action_score
from pipeline.spaces.layout import Layout
from pipeline.tasks.dataprep import workbench
from pipeline.tasks.dataprep.env import DataPrepEnv
from tests.support.rig import Rig, make_config, toy
from tests.support.tables import messy, pool


def outputs(frame, max_columns):
    """Each (operator, row)'s logit, and the value."""
    env = DataPrepEnv(
        data=pool(a=frame), estimator="linear", max_columns=max_columns, fit_seconds=None
    )
    obs, _ = env.reset(seed=0)
    layout = Layout.from_sample(env.observation_space, env.action_space, obs["action_mask"])
    model = build_model(make_config("env=dataprep"), layout)
    inputs = model.actor.inputs(layout.cast({k: v[None] for k, v in layout.read(obs).items()}))
    logits = model.actor.outputs(inputs, model.actor.initial_hidden(1))[0].view(-1, 1 + max_columns)
    return logits, model.value(inputs, model.actor.initial_hidden(1))


def test_neither_the_order_of_columns_nor_the_padding_matters():
    logits, value = outputs(messy(), max_columns=4)
    moved, moved_value = outputs(messy()[["note", "y", "size", "town", "code"]], max_columns=9)
    torch.testing.assert_close(moved[:, [0, 2, 4, 3, 1]], logits)
    torch.testing.assert_close(moved_value, value)
    assert not torch.allclose(logits[:, 1], logits[:, 2])


def test_an_operator_is_worth_its_best_valid_column():
    observations = workbench.observation_space(2, pool=1)
    masks = observations["action_mask"].sample()
    layout = Layout.from_sample(observations, workbench.action_space(2, pool=1), masks)
    head = build_model(make_config("env=dataprep", "policy=dqn"), layout).actor.head
    values, valid = torch.zeros(masks["column"].shape), torch.ones(masks["column"].shape).bool()
    values[3, 1], values[5, 0], values[5, 2], valid[3, 1] = 9, 1, 2, False
    mask = torch.cat([valid.flatten(), valid.any(1)])[None]
    options = head.distribution(values.view(1, -1), mask)
    assert options.mode().tolist() == [[2, 5]]
    assert action_score(options, torch.tensor([[0.0, 5]]), centred=False).tolist() == [1]


def test_other_envs_are_refused():
    with pytest.raises(ConfigError, match="model=columns needs one 2-D Box"):
        Rig(*toy("Counter"), "model=columns", "env.norm_obs=false")
