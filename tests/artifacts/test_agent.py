import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import pipeline
from pipeline.envs.managers.manager import EnvIds
from tests.support.envs import OneValid
from tests.support.rig import ENVIRON, toy, toy_dqn, train


@pytest.mark.slow
def test_a_moved_agent_acts_the_same_in_a_new_process(tmp_path):
    summary = train(tmp_path / "run", *toy("Drift", centre=1000), "evaluator.n_episode=1")
    (tmp_path / "run").rename(tmp_path / "moved")
    seed = EnvIds(0, "evaluation", range(1)).episode_seed(0, 0)
    script = f"""
import pipeline, tests.support.envs as envs
agent, env = pipeline.load_agent("moved"), envs.Drift(centre=1000)
(obs, _), total, ends = env.reset(seed={seed}), 0, [False]
while not any(ends):
    obs, reward, *ends, _ = env.step(agent.act(obs))
    total += reward
print(total)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=ENVIRON)
    assert json.loads(printed) == summary["best_return"]


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["batched", "envpool"])
def test_the_reported_score_is_the_score_in_plain_gymnasium(manager, tmp_path):
    overrides = "env=hopper", f"env_manager={manager}", "max_env_step=4000", "evaluator.n_episode=1"
    summary = train(tmp_path, *overrides)
    agent, env = pipeline.load_agent(tmp_path), gym.make("Hopper-v5")
    obs, _ = env.reset(seed=EnvIds(0, "evaluation", range(1)).episode_seed(0, 0))
    total, ends = 0, [False]
    while not any(ends):
        obs, reward, *ends, _ = env.step(agent.act(obs))
        total += reward
    assert total == pytest.approx(summary["best_return"], abs=1e-6)


def test_value_is_in_the_envs_own_units_whatever_the_scaling(tmp_path):
    scaling = "env.reward_scale=0.01", "env.norm_reward=true", "policy.value_norm=true"
    training = "policy.discount_factor=0.5", "learner.learning_rate=0.02", "max_env_step=1600"
    train(tmp_path, *toy("Counter"), *scaling, *training)
    agent = pipeline.load_agent(tmp_path, checkpoint="last")
    values = [agent.value(np.float32([count])) for count in range(3)]
    assert values == pytest.approx([1.75, 1.5, 1], abs=0.05)


@pytest.mark.parametrize("method", [False, True])
def test_the_agent_obeys_either_kind_of_mask(method, tmp_path):
    train(tmp_path, *toy("OneValid", size=50, method=method))
    agent, env = pipeline.load_agent(tmp_path), OneValid(50, method)
    obs, _ = env.reset(seed=0)
    assert agent.act(obs, env.action_masks() if method else None) == env.mask.argmax()
    with pytest.raises(pipeline.PacelineError, match=r"action_masks\(\)"):
        agent.act(obs, None if method else env.mask)


def test_mistakes_are_named(tmp_path):
    with pytest.raises(pipeline.PacelineError, match="Is it a run folder"):
        pipeline.load_agent(tmp_path)
    train(tmp_path, *toy("Drift"))
    with pytest.raises(pipeline.PacelineError, match="Did you mean 'best'"):
        pipeline.load_agent(tmp_path, "bets")
    with pytest.raises(pipeline.PacelineError, match=r"shape \(3, 2\), but its space says \(3,\)"):
        pipeline.load_agent(tmp_path).act(np.zeros((3, 2)))


def test_numpy_keys_do_not_make_a_checkpoint_unreadable(tmp_path):
    train(tmp_path, *toy("NumpyKeys"))
    assert pipeline.load_agent(tmp_path).act({"count": [0]}, [0, 1]) == 1


def test_a_q_value_is_that_of_the_best_valid_action(tmp_path):
    train(tmp_path, *toy_dqn("OneValid", size=2, method=True), "policy.dueling=false")
    agent = pipeline.load_agent(tmp_path)
    first, second, both = (agent.value([0.5], mask) for mask in ([1, 0], [0, 1], [1, 1]))
    assert first != second and both == max(first, second)
