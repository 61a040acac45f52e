from dataclasses import replace

import pytest
import torch

import pipeline
from pipeline.config.compose import compose
from pipeline.errors import ConfigError
from tests.support.rig import (
    Rig,
    by_episodes,
    checkpoint,
    interrupted,
    make_config,
    metrics,
    resume,
    same_weights,
    toy,
    toy_dqn,
    train,
)

pytestmark = pytest.mark.slow

PLAIN = toy("Privileged", module="privileged")
RND = [*PLAIN, "reward_model=rnd"]
OWN = "reward_model.type=tests.support.own_reward_models"


def training_rewards(*overrides, factor=1):
    with Rig(*overrides) as rig:
        rollout = rig.collector.collect()
        return rig.learner._prepared_rollout(
            replace(rollout, reward=factor * rollout.reward)
        ).reward


def test_the_first_bonus_has_no_mean_and_the_weight_as_its_deviation():
    bonus = training_rewards(*RND, "reward_model.intrinsic_reward_weight=3", factor=0)
    assert float(bonus.mean()) == pytest.approx(0, abs=1e-4)
    assert float(bonus.std(correction=0)) == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_scale_of_the_rewards_changes_nothing(factor):
    assert torch.allclose(training_rewards(*RND, factor=factor), training_rewards(*RND), atol=1e-5)


def test_an_unfamiliar_observation_earns_most():
    with Rig(*toy("GoalLine", module="goal_envs"), "reward_model=rnd") as rig:
        rig.update(8)
        rollout = rig.collector.collect()
    rollout.obs["observation"][3, 2] = 4
    bonus = rig.learner.setup.reward_model.estimate(rollout)
    assert bonus.argmax() == 2 * 4 + 2  # for the step that led there


@pytest.mark.parametrize(
    "overrides",
    [
        [*toy("EveryKind", module="privileged"), "policy=a2c", "env.norm_obs=false"],
        [*by_episodes(toy("EveryKind", module="privileged"), 5), "policy=pg"],
        [*PLAIN, "model=recurrent"],
    ],
)
def test_it_learns_under_every_algorithm_from_every_kind_of_observation(overrides):
    with Rig(*overrides, "reward_model=rnd") as rig:
        rig.update()
        early = rig.update()
        late = rig.update(3)
    assert 0 < late["reward_model_loss"] < early["reward_model_loss"]
    assert late["bonus_std"] > 0


def test_a_bonus_is_logged_and_never_reported_as_return(tmp_path):
    frozen = [*PLAIN, "learner.learning_rate=0"]
    plain = train(tmp_path / "plain", *frozen)
    paid = train(tmp_path / "paid", *frozen, f"{OWN}.Flat")
    assert paid["best_return"] == plain["best_return"]
    returns = [
        [row["train_return"] for row in metrics(tmp_path / name, "train_return")]
        for name in ("plain", "paid")
    ]
    assert returns[0] and returns[0] == returns[1]
    assert {row["bonus_mean"] for row in metrics(tmp_path / "paid", "bonus_mean")} == {1000}
    assert pipeline.load_agent(tmp_path / "paid")


def test_a_learnt_model_of_ones_own_gets_our_defaults_and_is_trained():
    config = compose([*PLAIN, f"{OWN}.MeanAction", "reward_model.learning_rate=0.5"]).config
    with Rig(config=config) as rig:
        first = rig.update()
        assert rig.update(2)["bonus_mean"] < first["bonus_mean"] / 2


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match="does not work with reward_model=rnd"):
        make_config(*toy_dqn("Film"), "reward_model=rnd")
    with Rig(*PLAIN, f"{OWN}.Misshapen") as rig, pytest.raises(ConfigError, match=r"\(8, 4\)"):
        rig.update()


@pytest.mark.parametrize("more", ["learner.compile=true", "runner=parallel"])
def test_a_run_resumes_exactly(more, tmp_path):
    train(tmp_path / "whole", *RND, more)
    interrupted(tmp_path / "parts", 1, *RND, more)
    resume(tmp_path / "parts")
    assert same_weights(tmp_path / "whole", tmp_path / "parts")
    assert metrics(tmp_path / "whole", "bonus_std") == metrics(tmp_path / "parts", "bonus_std")
    if more == "learner.compile=true":
        enabled = checkpoint(tmp_path / "parts")["training"]["learner"]["compiler"]["enabled"]
        assert enabled == [0, 1, 2, 3]  # the step, the critic, GAE and the reward model
