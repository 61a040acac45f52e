"""What a user's own policy and model can rely on."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import pipeline
from pipeline.errors import ConfigError
from pipeline.models import Gaussian
from pipeline.policies import DQN, PPO, Policy
from tests.support.rig import Rig, by_episodes, command, metrics, toy, toy_dqn, train

RUN = Path("run")
COUNTING = *toy("Counter", length=3), "env.norm_obs=false"


def own(policy_class):
    return f"policy.type={__name__}.{policy_class.__name__}"


class Recording(PPO):
    needs_next_obs = True

    def extras(self, rollout):
        count = rollout.obs["observation"]
        return {"pair": torch.cat([count, rollout.action], dim=2)}

    def loss(self, batch):
        self.batches.append(batch)
        return super().loss(batch)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_next_obs_is_the_final_observation_where_an_episode_or_the_rollout_ends(ending):
    with Rig(*COUNTING, f"+env.kwargs.ending={ending}") as rig:
        rollout = rig.collector.collect()
    assert rollout.next_obs["observation"][:, 0, 0].tolist() == [1, 2, 3, 1, 2, 3, 1, 2]
    assert rollout.obs["observation"][:, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]


def test_next_obs_is_normalised_as_obs_is():
    with Rig(*toy("Counter", length=3, offset=1000)) as rig:
        rig.update(2)
    obs = rig.rollout.obs["observation"]
    assert_close(
        rig.rollout.next_obs["observation"] - obs, (obs.max() - obs.min()).expand_as(obs) / 2
    )


@pytest.mark.parametrize(
    "overrides",
    [COUNTING, by_episodes(COUNTING, 6), [*COUNTING, "model=recurrent", "model.unroll_len=3"]],
    ids=["steps", "episodes", "sequences"],
)
def test_a_minibatch_has_the_next_obs_and_extras_of_its_own_rows(overrides):
    with Rig(*overrides, own(Recording), "learner.epoch_per_collect=1") as rig:
        batches = rig.learner.policy.batches = []
        rig.update()
    assert sum(len(batch.action) for batch in batches) == rig.rollout.valid.sum()
    for batch in batches:
        count = batch.obs["observation"]
        if batch.sequences is not None:
            count = count[batch.sequences.rows]
        assert torch.equal(batch.next_obs["observation"], count + 1)
        assert torch.equal(batch.extras["pair"], torch.cat([count, batch.action], dim=1))


class FlatExtras(PPO):
    def extras(self, rollout):
        return {"bonus": rollout.reward.flatten()}


def test_an_extra_of_another_shape_is_named():
    refusal = pytest.raises(ConfigError, match=r"'bonus' has the shape \(32,\).*\(8, 4\)")
    with Rig(*COUNTING, own(FlatExtras)) as rig, refusal:
        rig.update()


class CallsTheModel(DQN):
    def loss(self, batch):
        distribution, _ = self.model(batch)
        loss, stats = super().loss(batch)
        return loss, stats | {"log_prob": distribution.log_prob(batch.action).mean()}


def test_the_model_takes_a_replays_batch_with_a_mask():
    with Rig(*toy_dqn("OneValid", size=9), own(CallsTheModel)) as rig:
        assert rig.update(2)["log_prob"] == 0  # the one valid action is certain


class ShiftedModel(Policy.model_class):
    """Its actions lie near a weight of its own, whatever the head says."""

    def __init__(self, config, layout):
        super().__init__(config, layout)
        self.shift = nn.Parameter(torch.tensor([0.5, -0.25]))

    def distribution(self, outputs, mask):
        return Gaussian(self.shift + 0 * outputs, torch.full_like(outputs, -7), mask)


class Shifted(PPO):
    model_class = ShiftedModel

    def targets(self, rollout):
        assert (rollout.action - self.model.shift).abs().max() < 0.01
        return super().targets(rollout)


SHIFTED = *toy("Drift"), own(Shifted), "learner.learning_rate=1e-5"


def require_shifted(run):
    entropy = 2 * (-7 + 0.5 * np.log(2 * np.pi * np.e))
    assert [row["entropy"] for row in metrics(run, "entropy")] == pytest.approx([entropy] * 3)
    action = pipeline.load_agent(run).act(np.zeros(3))
    assert action == pytest.approx([0.5, -0.25], abs=1e-3)
    assert action[0] != 0.5  # it was trained


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["serial", "parallel"])
def test_a_models_own_distribution_is_used_to_act_and_to_learn(runner):
    train(RUN, *SHIFTED, f"runner={runner}")
    require_shifted(RUN)


@pytest.mark.slow
def test_a_models_own_distribution_is_used_by_two_ranks(tmp_path):
    arguments = "--nproc-per-node=2", "-m", "entry.onpolicy", "runner=distributed", *SHIFTED
    result = command(*arguments, "hydra.run.dir=run", module="entry.torchrun", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    require_shifted(RUN)


def test_a_models_own_distribution_is_exported():
    train(RUN, *SHIFTED)
    pipeline.export(RUN, "agent.onnx")
    feed = {"observation": np.zeros((1, 3), np.float32)}
    [[action]] = onnxruntime.InferenceSession("agent.onnx").run(["action"], feed)
    assert action == pytest.approx(pipeline.load_agent(RUN).act(np.zeros(3)), abs=1e-7)
