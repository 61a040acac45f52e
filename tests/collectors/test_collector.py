import pytest
import torch
from torch.testing import assert_close

from pipeline.collectors import collector
from pipeline.errors import EnvError
from tests.support import envs
from tests.support.rig import Rig, by_episodes, toy

ONE_ENV = ["collector.env_num=1", "collector.n_sample=5"]


def test_episodes_are_reported_in_raw_units_across_rollouts():
    returns, lengths = [], []
    with Rig(*toy("Counter"), *ONE_ENV, "env.reward_scale=0.01", "env.norm_reward=true") as rig:
        for _ in range(3):
            rig.update()
            returns += rig.rollout.episode_returns
            lengths += rig.rollout.episode_lengths
    assert returns == lengths == [3] * 5


def test_the_log_probability_is_that_of_the_unclipped_sample():
    with Rig(*toy("Drift"), "model.log_sigma_init=1") as rig:
        rig.model.actor.head.output.weight.data.zero_()
        rollout = rig.collector.collect()
    assert rollout.action.abs().max() > 2
    normal = torch.distributions.Normal(0, torch.e)
    assert_close(rollout.log_prob, normal.log_prob(rollout.action).sum(2))


def test_whole_episodes_keep_their_columns_and_padding_reaches_no_statistic():
    envs.Uneven.made = 1  # the first copy only shows the spaces
    with Rig(*by_episodes(toy("Uneven"), 4), "collector.env_num=2") as rig:
        rig.update()
    rollout = rig.rollout
    assert rollout.valid.sum(dim=0).tolist() == [2, 20]
    assert rollout.obs["observation"][:, 1, 0].tolist() == list(range(10)) * 2
    assert sorted(rollout.episode_returns) == [1, 1, 10, 10]
    samples = rollout.obs_samples["observation"]
    assert (len(samples), rig.learner._rewards.return_moments.size) == (22, 22)
    assert samples.mean().item() == pytest.approx(90 / 22)


@pytest.mark.parametrize("model", ["auto", "recurrent"])
@pytest.mark.parametrize("policy", ["ppo", "pg"])
def test_padding_reaches_no_loss(policy, model):
    def weights(filler):
        with Rig(*by_episodes(toy("Drift"), 4), f"policy={policy}", f"model={model}") as rig:
            rollout = rig.collector.collect()
            assert not rollout.valid.all()
            for tensor in (
                rollout.obs["observation"],
                rollout.action,
                rollout.log_prob,
                rollout.reward,
            ):
                tensor[~rollout.valid] = filler
            rig.learner.train(rollout, 0)
            return rig.weights()

    assert torch.equal(weights(0), weights(77))


def test_pg_without_a_baseline_uses_plain_returns():
    overrides = "policy=pg", "policy.baseline=false", "policy.discount_factor=0.5"
    with Rig(*by_episodes(toy("Counter"), 8), *overrides) as rig:
        targets = rig.learner.policy.targets(rig.collector.collect())
    assert targets.advantage[:, 0].tolist() == [1.75, 1.5, 1] * 2


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_whole_episodes_from_a_vector_env(mode):
    with Rig(*by_episodes(toy("VectorDrift", "auto", mode=mode), 9), "collector.env_num=4") as rig:
        rollout = rig.collector.collect()
    assert (rollout.terminated | rollout.truncated).sum(dim=0).tolist() == [3, 2, 2, 2]
    assert rollout.valid.sum() == sum(rollout.episode_lengths)


def test_an_episode_that_never_ends_is_reported(monkeypatch):
    monkeypatch.setattr(collector, "LONGEST_WHOLE_EPISODE", 20)
    stop = pytest.raises(EnvError, match=r"env\.max_episode_steps")
    with Rig(*by_episodes(toy("Counter", length=-1), 4)) as rig, stop:
        rig.collector.collect()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "manager", "method"),
    [
        ("OneValid", "base", False),
        ("OneValid", "subprocess", True),
        ("VectorOneValid", "auto", False),
    ],
)
def test_a_mask_may_be_empty_in_a_final_observation_only(name, manager, method):
    with Rig(*toy(name, manager, method=method, none_at=3)) as rig:
        assert rig.update(2)["entropy"] == 0
    stop = pytest.raises(EnvError, match="env 0 returned a mask with no valid action at its step 2")
    with Rig(*toy(name, manager, method=method, none_at=2)) as rig, stop:
        rig.collector.collect()
