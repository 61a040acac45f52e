"""The lines with which a run begins."""

import gymnasium as gym

import pipeline

ONE_UPDATE = ["max_env_step=1", "evaluator.n_episode=1", "evaluator.max_episode_steps=5"]


def test_inputs_that_both_actor_and_critics_leave_out_are_named_once(capsys):
    pipeline.train(["env=ant", "policy=sac", "runner=serial", *ONE_UPDATE])
    assert capsys.readouterr().err.count("on the first 27 values") == 1


def test_an_env_function_is_called_by_its_own_name(capsys):
    def make_env():
        return gym.make("CartPole-v1")

    pipeline.train(ONE_UPDATE, env=make_env)
    assert "Training ppo on <make_env>" in capsys.readouterr().err


def test_an_input_prefix_that_fits_no_observation_gets_a_warning(capsys):
    pipeline.train(["env=cartpole", "model.input_prefix={length: 2, of: 5}", *ONE_UPDATE])
    assert "model.input_prefix hides nothing" in capsys.readouterr().err
