"""A user's own batched task, and the Gymnasium env that the same class gives."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import pipeline
from pipeline.errors import ConfigError, EnvError
from tests.support.rig import Rig, interrupted, metrics, resume, same_weights, toy, train
from tests.support.robots import Slider


def slider(name="Slider", manager="auto", **kwargs):
    return toy(name, manager, module="robots", **kwargs)


def test_it_is_a_gymnasium_env_with_spaces_from_its_model():
    env = Slider()
    check_env(env, skip_render_check=True)
    assert env.action_space == gym.spaces.Box(-4, 4, (1,))
    assert env.observation_space["joint"].shape == (2,)


def test_a_push_gives_the_speed_that_its_mass_allows():
    env = Slider(varies=False)
    env.reset(seed=0)
    observation, reward, *_ = env.step(np.array([4.0]))
    assert observation["joint"][1] == pytest.approx(4 / 2 * 0.02)
    # The sensor, which only `reward` reads, is one physics step old. The block had moved 0.2 mm.
    assert reward == pytest.approx(np.sign(observation["goal"][0]) * 0.0002 - 0.02)


def test_each_simulation_has_its_own_mass():
    with Rig(*slider(), "env.info_keys=[mass]") as rig:
        rig.envs.reset()
        step = rig.envs.step(np.ones((4, 1), np.float32))
    masses = step.info[~step.ended, 1]
    assert len(set(masses)) > 1
    np.testing.assert_allclose(step.obs["joint"][~step.ended, 1], 4 / masses * 0.02, rtol=0.03)


@pytest.mark.parametrize("varies", [True, False])
def test_batched_and_single_envs_train_to_the_same_weights(varies, tmp_path, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "2")
    for manager in ("batched", "base"):
        train(tmp_path / manager, *slider(manager=manager, varies=varies), "max_env_step=256")
    assert same_weights(tmp_path / "batched", tmp_path / "base")
    assert metrics(tmp_path / "batched") == metrics(tmp_path / "base")


class Widen(pipeline.Callback):
    def on_update(self, run, metrics):
        run.call_envs("widen", run.env_steps / 500)


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["serial", "parallel"])
def test_noise_masses_and_a_curriculum_resume_exactly(runner, tmp_path):
    overrides = *slider(noise=0.5), f"runner={runner}", "max_env_step=256"
    overrides += (f"callbacks=[{{_target_:{__name__}.Widen}}]",)
    train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "cut", 3, *overrides)
    resume(tmp_path / "cut")
    assert same_weights(tmp_path / "whole", tmp_path / "cut")
    assert metrics(tmp_path / "whole") == metrics(tmp_path / "cut")


def test_a_reward_summed_over_all_simulations_is_refused(tmp_path):
    with pytest.raises(EnvError, match=r"SumsAll.reward must return one value for each simulation"):
        train(tmp_path / "run", *slider("SumsAll"))


def test_an_unknown_option_is_refused_by_name():
    with pytest.raises(ConfigError, match=r"env.kwargs.nois\b"):
        Rig(*slider(nois=1))


def test_a_task_with_its_own_step_takes_the_slow_path_and_the_run_says_why(tmp_path, capsys):
    train(tmp_path / "run", *slider("OwnStep"))
    assert "Not batched: OwnStep has a step method of its own" in capsys.readouterr().err
    [row] = metrics(tmp_path / "run", "eval_return")
    assert row["eval_return"] == 7 * row["eval_length"]
