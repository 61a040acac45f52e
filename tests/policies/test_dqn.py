import itertools

import pytest
import torch
from torch.testing import assert_close

import pipeline
from pipeline.errors import ConfigError
from pipeline.models.compute import bfloat16_allowed
from pipeline.models.encoders import Convolutions
from pipeline.rl.data import Transitions
from pipeline.rl.schedules import epsilons
from tests.support.rig import (
    Rig,
    checkpoint,
    interrupted,
    make_config,
    metrics,
    resume,
    same_weights,
    toy_dqn,
    train,
)


def constant(network, *values):
    network.actor.head.output.weight.data.zero_()
    network.actor.head.output.bias.data.copy_(torch.tensor(values))


def one_sample(mask, rewards, steps, terminated=False):
    obs = {"count": torch.zeros(1, 1), "action_mask": torch.tensor([mask])}
    columns = [0.0], rewards, steps, terminated, 1.0
    return Transitions(obs, obs, *(torch.tensor([value]) for value in columns))


@pytest.mark.parametrize(
    ("sample", "target"),
    [
        (one_sample([True, True, True], [1.0, 0, 0], 1), 1 + 0.5 * 20),  # not the target's own best
        (one_sample([True, False, True], [1.0, 0, 0], 1), 1 + 0.5 * 40),
        (one_sample([True, True, True], [1.0, 2, 4], 3), 1 + 1 + 1 + 0.125 * 20),
        (one_sample([True, True, True], [1.0, 2, 0], 2), 1 + 1 + 0.25 * 20),  # cut by a time limit
        (one_sample([False, False, False], [1.0, 2, 0], 2, terminated=True), 1 + 1),
    ],
)
def test_double_dqn_and_n_step_targets_by_hand(sample, target):
    options = "policy.dueling=false", "policy.discount_factor=0.5"
    with Rig(*toy_dqn("OneValid", size=3), *options) as rig:
        policy = rig.learner.policy
    constant(policy.model, 1, 3, 2)
    constant(policy.target.network, 10, 20, 40)
    assert policy.targets(sample).item() == pytest.approx(target)


def test_the_duelling_head_centres_advantages_over_the_valid_actions():
    with Rig(*toy_dqn("OneValid", size=3), "policy.dueling=true") as rig:
        constant(rig.model, 1, 100, 3)
        rig.model.state_value.layers[0].weight.data.zero_()
        rig.model.state_value.layers[0].bias.data.fill_(10)
    sample = one_sample([True, False, True], [0.0], 1)
    assert rig.model.q_value(sample.obs, sample.action).item() == 10 + 1 - 2
    assert rig.model.q_value(sample.obs).item() == 10 + 3 - 2


@pytest.mark.parametrize("dueling", [True, False])
def test_the_greedy_two_part_action_has_the_highest_value(dueling):
    with Rig(*toy_dqn("Pairs"), f"policy.dueling={dueling}") as rig:
        rig.model.actor.head.output.weight.data *= 100
        obs = rig.model.actor.inputs(rig.envs.reset())
    valid = obs["action_mask"].view(4, 2, 3)
    values = [
        torch.where(
            valid[:, operator, column],
            rig.model.q_value(obs, torch.tensor([[operator, column]] * 4)),
            -99,
        )
        for operator, column in itertools.product(range(2), range(3))
    ]
    assert_close(rig.model.q_value(obs), torch.stack(values).max(0).values)


@pytest.mark.parametrize("priority", [False, True])
def test_a_masked_two_part_action_is_learnt(priority, tmp_path):
    options = f"learner.priority={priority}", "learner.learning_rate=0.01", "evaluator.n_episode=30"
    summary = train(tmp_path, *toy_dqn("Pairs"), *options, "max_env_step=1200")
    assert summary["final_return"] == 1  # and the env has checked every action against its mask


def test_values_bootstrap_through_time_limits_in_the_envs_own_units(tmp_path):
    options = "policy.discount_factor=0.5", "env.reward_scale=0.5", "learner.learning_rate=0.01"
    env = toy_dqn("Counter", length=1, ending="truncated", stride=0)
    train(tmp_path, *env, *options, "policy.target_update_freq=10", "max_env_step=2500")
    assert pipeline.load_agent(tmp_path, "last").value([0.0]) == pytest.approx(2, abs=0.05)


@pytest.mark.slow
def test_cartpole_reaches_475(tmp_path):
    summary = train(tmp_path, "env=cartpole", "policy=dqn", "max_env_step=150000")
    assert summary["best_return"] >= 475


def test_epsilon_by_env():
    assert epsilons(4, share=1, highest=0.8, floor=0.01) == pytest.approx([0.01, 0.21, 0.41, 0.61])
    assert epsilons(4, share=0.5, highest=0.8, floor=0) == pytest.approx([0, 0.4, 0, 0])


def test_exploration_is_random_at_first_and_then_by_env():
    options = "policy.epsilon_max=1", "policy.epsilon_floor=0", "policy.explore_share_end=1"
    sizes = "collector.n_sample=2000", "learner.random_collect_size=2000"
    with Rig(*toy_dqn("Counter"), *options, *sizes) as rig:
        constant(rig.model, 1, 0)
        warm_up, later = (rig.collector.collect().action.mean((0, 2)).tolist() for _ in range(2))
    assert warm_up == pytest.approx([0.5] * 4, abs=0.07)
    assert later == pytest.approx([0, 0.125, 0.25, 0.375], abs=0.05)


def test_the_target_network_is_copied_on_schedule():
    with Rig(*toy_dqn("Pairs"), "policy.target_update_freq=8") as rig:
        policy, equal = rig.learner.policy, []
        for _ in range(4):  # the first rollout fills the replay; each other pays for four steps
            rig.update()
            equal.append(
                torch.equal(
                    policy.model.actor.head.output.bias,
                    policy.target.network.actor.head.output.bias,
                )
            )
    assert equal == [True, False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["serial", "parallel"])
def test_the_ratio_is_held_and_a_saved_replay_resumes_exactly(runner, tmp_path):
    options = f"runner={runner}", "learner.priority=true"
    overrides = *toy_dqn("Pairs"), *options, "learner.replay_ratio=2.7", "max_env_step=832"
    train(tmp_path / "whole", *overrides)
    trained = 16 * sum(row["minibatches"] for row in metrics(tmp_path / "whole", "minibatches"))
    assert trained / 800 == pytest.approx(2.7, rel=0.01)
    interrupted(tmp_path / "run", 9, *overrides)
    resume(tmp_path / "run")
    assert same_weights(tmp_path / "whole", tmp_path / "run")


def test_an_unsaved_replay_is_refilled_with_a_warning(tmp_path, capsys):
    interrupted(tmp_path, 3, *toy_dqn("Pairs"), "max_env_step=192", "learner.save_replay=false")
    assert checkpoint(tmp_path)["training"]["learner"]["replay"] is None
    resume(tmp_path)
    assert "refills" in capsys.readouterr().err
    assert [row["minibatches"] for row in metrics(tmp_path, "minibatches")] == [0, 4, 4, 0, 4, 4]


def test_what_dqn_cannot_do_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="needs discrete actions"):
        Rig(*toy_dqn("Drift"))
    with pytest.raises(ConfigError, match="model=recurrent"):
        make_config("policy=dqn", "model=recurrent")
    with pytest.raises(ConfigError, match=r"70,870\.0 GB.*replay_buffer_size=\d+ would fit"):
        train(tmp_path, "env=pong", "policy=dqn", "learner.replay_buffer_size=1e10")


def test_bfloat16_gives_nearly_the_plain_gradient_and_leaves_torch_as_it_was():
    torch.manual_seed(0)
    network = torch.nn.Sequential(Convolutions((4, 84, 84), [32, 64, 64]), torch.nn.Linear(3136, 6))
    images, results = torch.rand(8, 4, 84, 84), []
    for wanted in (False, True, False):
        with bfloat16_allowed(wanted):
            values = network(images)
            parts = torch.autograd.grad(values.square().sum(), list(network.parameters()))
        results.append((values, torch.cat([part.flatten() for part in parts])))
    plain, rounded, again = results
    assert_close(again, plain, rtol=0, atol=0)
    assert_close(rounded[0], plain[0], rtol=0, atol=0.02)
    assert torch.cosine_similarity(rounded[1], plain[1], dim=0) > 0.995


def test_a_rare_large_reward_pulls_on_the_value_in_full():
    with Rig(*toy_dqn("Counter")) as rig:
        obs, action = {"observation": torch.zeros(4, 1)}, torch.zeros(4, 1)
        value = rig.model.q_value(obs, action).detach()
        target = value + torch.tensor([0, 0, 0, 100.0])
        batch = Transitions(obs, obs, action, None, None, None, torch.ones(4), target)
        assert rig.learner.policy.loss(batch)[0].item() == pytest.approx(0.5 * 100**2 / 4)


def test_the_gradient_of_a_hidden_layer_is_of_the_order_of_the_heads():
    with Rig(*toy_dqn("Counter"), "policy.dueling=false") as rig:
        rig.model.q_value({"observation": torch.ones(1, 1)}, torch.zeros(1, 1)).backward()
    hidden, head = rig.model.actor.backbone.encoder.mlp[0], rig.model.actor.head.output
    assert hidden.bias.grad.norm() > 0.1 * head.bias.grad.norm()
