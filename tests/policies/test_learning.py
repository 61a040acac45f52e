"""Agents really learn, as scored by a loaded agent in plain Gymnasium."""

import gymnasium as gym
import numpy as np
import pytest

import pipeline
from tests.support.rig import metrics, toy, train

pytestmark = pytest.mark.slow

MEMORY_TASK = [
    "model=recurrent",
    "model.encoder_hidden_size_list=[16]",
    "model.rnn_hidden_size=16",
    "collector.env_num=32",
    "collector.n_sample=320",  # ten steps an env, so that episodes cross rollouts
    "learner.batch_size=160",
    "learner.epoch_per_collect=4",
    "learner.learning_rate=5e-3",
    "env.norm_obs=false",
]


def score(run_dir, env_id, episodes, checkpoint="best"):
    agent, env, total = pipeline.load_agent(run_dir, checkpoint), gym.make(env_id), 0
    for seed in range(episodes):
        (obs, _), ended = env.reset(seed=seed), False
        agent.reset()
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
            total, ended = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.parametrize("policy", ["ppo", "a2c", "pg"])
def test_cartpole_reaches_475(policy, tmp_path):
    summary = train(tmp_path, "env=cartpole", f"policy={policy}", "max_env_step=200000")
    assert summary["stop_reason"] == "stop_value" and summary["best_return"] >= 475
    assert score(tmp_path, "CartPole-v1", 4) > 400


def test_pendulum_swings_up(tmp_path):
    train(tmp_path, "env=pendulum", "max_env_step=50000", "env.stop_value=-250")
    assert score(tmp_path, "Pendulum-v1", 5) > -350  # a random policy scores about -1200


@pytest.mark.parametrize("rnn_type", ["gru", "lstm"])
def test_memory_recalls_a_cue(rnn_type, tmp_path):
    train(tmp_path, *toy("Cue"), *MEMORY_TASK, f"model.rnn_type={rnn_type}", "max_env_step=8000")
    assert score(tmp_path, "Cue-v0", 50) == 1


def test_without_memory_the_cue_is_a_guess(tmp_path):
    overrides = [line for line in MEMORY_TASK if not line.startswith("model")]
    train(tmp_path, *toy("Cue"), *overrides, "max_env_step=8000")
    late = [row["train_return"] for row in metrics(tmp_path, "train_return")[-10:]]
    assert np.mean(late) == pytest.approx(0.5, abs=0.08)


def test_a_mask_a_hybrid_action_and_memory_together(tmp_path):
    train(tmp_path, *toy("Courier"), *MEMORY_TASK, "max_env_step=12000")
    assert score(tmp_path, "Courier-v0", 50) > 0.85  # at most 0.5 without memory, 0.4 without aim
