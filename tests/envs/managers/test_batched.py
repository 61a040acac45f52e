"""The batched MuJoCo tasks against Gymnasium's own."""

import copy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

from pipeline.errors import ConfigError
from tests.support.rig import Rig, interrupted, resume, same_weights, train

OPTIONS = {
    "Ant": [
        "healthy_z_range:[0.4,0.9],contact_force_range:[-9,9],frame_skip:3",
        "include_cfrc_ext_in_observation:false,main_body:aux_1",
    ],
    "HalfCheetah": ["forward_reward_weight:2,ctrl_cost_weight:0.3,render_mode:rgb_array,width:64"],
    "Hopper": ["terminate_when_unhealthy:false,reset_noise_scale:0.1", "xml_file:walker2d_v5.xml"],
    "Humanoid": [
        "exclude_current_positions_from_observation:false,include_cvel_in_observation:false"
    ],
    "HumanoidStandup": ["uph_cost_weight:3,impact_cost_range:[0.01,0.1],impact_cost_weight:1e-5"],
    "InvertedDoublePendulum": ["healthy_reward:3,reset_noise_scale:0.2"],
    "InvertedPendulum": ["reset_noise_scale:0.1,frame_skip:1"],
    "Pusher": ["reward_near_weight:2,reward_dist_weight:3,reward_control_weight:4"],
    "Reacher": ["reward_dist_weight:3,reward_control_weight:4"],
    "Swimmer": ["exclude_current_positions_from_observation:false,ctrl_cost_weight:0.5"],
    "Walker2d": ["healthy_angle_range:[-0.3,0.3],healthy_reward:2"],
}
CASES = [
    ["env=gym", f"env.id={name}-v5", f"env.kwargs={{{options}}}"]
    for name, variants in OPTIONS.items()
    for options in ["", *variants]
]


@pytest.mark.parametrize("overrides", CASES, ids=" ".join)
def test_whole_episodes_equal_gymnasiums_as_the_number_of_threads_changes(overrides, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "2")
    rng, sizes = np.random.default_rng(0), ["env.max_episode_steps=80", "collector.env_num=2"]
    with Rig(*overrides, *sizes, learner_is_busy=lambda: rng.random() < 0.5) as rig:
        envs = rig.envs
        assert rig.factory.config.type == "batched"
        task, outcomes = envs._task, []
        advance = task._advance
        task._advance = lambda *args: outcomes.append(copy.deepcopy(advance(*args))) or outcomes[-1]
        plain, episodes = [rig.factory.source.make() for _ in range(2)], [0, 0]

        def reset(row):
            episodes[row] += 1
            return plain[row].reset(seed=envs.ids.episode_seed(row, episodes[row] - 1))[0]

        first = envs.reset()["observation"]
        np.testing.assert_array_equal(first, [reset(0), reset(1)])
        while min(episodes) < 2:
            actions = rng.normal(size=(2, envs.layout.codec.width)).astype(np.float32)
            step = envs.step(actions)
            final, precise = iter(step.final_obs["observation"]), outcomes[-1]
            for row, action in enumerate(envs.layout.codec.for_each(actions)):
                obs, reward, terminated, truncated, info = plain[row].step(action)
                assert (terminated, truncated) == (step.terminated[row], step.truncated[row])
                assert abs(reward - step.reward[row]) < 1e-9
                assert abs(obs - precise.observation[row]).max() < 1e-9
                assert info.keys() == precise.info.keys()
                assert all(np.allclose(info[k], precise.info[k][row], 0, 1e-9) for k in info)
                if terminated or truncated:
                    np.testing.assert_array_equal(next(final), obs)
                    obs = reset(row)
                np.testing.assert_array_equal(step.obs["observation"][row], obs)


@pytest.mark.parametrize(("threads", "expected"), [("null", [2, 3, 2]), (3, [3, 3, 3])])
def test_a_busy_learner_is_left_a_core_unless_threads_are_given(threads, expected, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "3")
    overrides = "env=hopper", "collector.env_num=4", f"env_manager.threads={threads}"
    with Rig(*overrides, learner_is_busy=iter([True, False, True]).__next__) as rig:
        rig.envs.reset()
        for count in expected:
            rig.envs.step(np.zeros((4, 3), np.float32))
            assert (rig.envs._task.sim._stepped_in == count).all()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("env.seed_every_reset=false", "env.seed_every_reset"),
        ("env.wrappers=[{_target_:gymnasium.wrappers.ClipAction}]", "env.wrappers"),
    ],
)
def test_an_option_that_it_cannot_honour_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        Rig("env=hopper", "env_manager=batched", override)


def test_the_task_is_found_by_its_entry_point_and_not_by_its_id(monkeypatch):
    hopper = gym.spec("Hopper-v5")
    heavy = replace(hopper, id="Mine-v0", kwargs={"healthy_reward": 1000})
    monkeypatch.setitem(gym.registry, "Mine-v0", heavy)
    with Rig("env=hopper", "env.id=Mine-v0", "collector.env_num=1") as rig:
        rig.envs.reset()
        assert rig.envs.step(np.zeros((1, 3), np.float32)).reward[0] == pytest.approx(1000, abs=1)


class RichHopper(HopperEnv):
    def _get_rew(self, *arguments):
        return 1000.0, {}


@pytest.mark.parametrize("how", ["registered", "patched"])
def test_an_env_that_only_goes_by_a_stock_name_is_not_batched(how, monkeypatch):
    if how == "patched":
        monkeypatch.setattr(HopperEnv, "_get_rew", RichHopper._get_rew)
    else:
        rich = replace(gym.spec("Hopper-v5"), entry_point=RichHopper)
        monkeypatch.setitem(gym.registry, "Hopper-v5", rich)
    # The envs must stay in this process, with the patch.
    monkeypatch.setattr("pipeline.envs.managers.subprocess.can_start_children", lambda: False)
    with Rig("env=hopper", "collector.env_num=1") as rig:
        rig.envs.reset()
        assert rig.envs.step(np.zeros((1, 3), np.float32)).reward[0] == 1000


SMALL_ANT = [
    *("env=gym", "env.id=Ant-v5", "collector.env_num=2", "collector.n_sample=32"),
    *("max_env_step=128", "env.max_episode_steps=25", "evaluator.n_episode=1"),
    "env_manager.workers=1",
]


@pytest.mark.slow
def test_a_resume_keeps_the_manager_that_auto_chose(tmp_path, monkeypatch, capsys):
    train(tmp_path / "whole", *SMALL_ANT)
    with monkeypatch.context() as patch:
        patch.setattr("pipeline.envs.managers.auto.why_not_batched", lambda source: "not then")
        interrupted(tmp_path / "cut", 2, *SMALL_ANT)
    capsys.readouterr()
    resume(tmp_path / "cut")
    assert "Env manager: subprocess, 2 envs. As when the run began." in capsys.readouterr().err
    assert same_weights(tmp_path / "whole", tmp_path / "cut")


def test_a_run_goes_on_with_fresh_episodes_if_its_manager_no_longer_fits(
    tmp_path, monkeypatch, capsys
):
    interrupted(tmp_path, 2, *SMALL_ANT)
    monkeypatch.setattr("pipeline.envs.mujoco.choice._equals_gymnasium", lambda source: False)
    assert resume(tmp_path)["env_steps"] == 128
    messages = capsys.readouterr().err
    assert "began with env_manager=batched" in messages and "fresh episodes" in messages
