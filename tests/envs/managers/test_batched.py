"""The batched MuJoCo tasks against Gymnasium's own."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from pipeline.errors import ConfigError
from tests.support.envs import Drift
from tests.support.rig import Rig

CASES = [
    ["env=ant"],
    ["env=halfcheetah"],
    ["env=hopper"],
    ["env=walker2d"],
    ["env=humanoid"],
    ["env=ant", "env.kwargs={healthy_z_range:[0.4,0.9],contact_force_range:[-9,9],frame_skip:3}"],
    ["env=ant", "env.kwargs={include_cfrc_ext_in_observation:false,main_body:aux_1}"],
    ["env=hopper", "env.kwargs={terminate_when_unhealthy:false,reset_noise_scale:0.1}"],
    ["env=humanoid", "env.kwargs={exclude_current_positions_from_observation:false}"],
]


@pytest.mark.parametrize("overrides", CASES, ids=" ".join)
def test_whole_episodes_equal_gymnasiums_as_the_number_of_threads_changes(overrides, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "2")
    whole = len(overrides) == 1
    limit = [] if whole else ["env.max_episode_steps=60"]
    rng, sizes = np.random.default_rng(0), [*limit, "collector.env_num=2"]
    with Rig(*overrides, *sizes, learner_is_busy=lambda: rng.random() < 0.5) as rig:
        envs = rig.envs
        plain, episodes = [rig.factory.source.make() for _ in range(2)], [0, 0]

        def reset(row):
            episodes[row] += 1
            return plain[row].reset(seed=envs.ids.episode_seed(row, episodes[row] - 1))[0]

        envs.reset()
        np.testing.assert_allclose(envs.precise_obs, [reset(0), reset(1)], rtol=0, atol=1e-9)
        contacts = 0
        while min(episodes) < 2 or not contacts:
            actions = rng.normal(size=(2, envs.layout.codec.width)).astype(np.float32)
            step = envs.step(actions)
            final = iter(step.final_obs["observation"])
            for row, action in enumerate(envs.layout.codec.for_each(actions)):
                obs, reward, terminated, truncated, _ = plain[row].step(action)
                contacts += np.any(plain[row].unwrapped.data.cfrc_ext)
                assert (terminated, truncated) == (step.terminated[row], step.truncated[row])
                assert abs(reward - step.reward[row]) < 1e-9
                if terminated or truncated:
                    np.testing.assert_array_equal(next(final), obs.astype(np.float32))
                    obs = reset(row)
                np.testing.assert_allclose(envs.precise_obs[row], obs, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("threads", "expected"), [("null", [2, 3, 2]), (3, [3, 3, 3])])
def test_a_busy_learner_is_left_a_core_unless_threads_are_given(threads, expected, monkeypatch):
    monkeypatch.setenv("PACELINE_CORES", "3")
    overrides = "env=hopper", "collector.env_num=4", f"env_manager.threads={threads}"
    with Rig(*overrides, learner_is_busy=iter([True, False, True]).__next__) as rig:
        rig.envs.reset()
        for count in expected:
            rig.envs.step(np.zeros((4, 3), np.float32))
            assert rig.envs._batch.nthread == count


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+env.kwargs.render_mode=rgb_array", "env.kwargs.render_mode"),
        ("env.wrappers=[{_target_:gymnasium.wrappers.ClipAction}]", "env.wrappers"),
    ],
)
def test_an_option_that_it_cannot_honour_is_refused(override, message):
    with pytest.raises(ConfigError, match=message):
        Rig("env=hopper", override)


def test_the_task_is_found_by_its_entry_point_and_not_by_its_id(monkeypatch):
    hopper = gym.spec("Hopper-v5")
    heavy = replace(hopper, id="Mine-v0", kwargs={"healthy_reward": 1000})
    monkeypatch.setitem(gym.registry, "Mine-v0", heavy)
    with Rig("env=hopper", "env.id=Mine-v0", "collector.env_num=1") as rig:
        rig.envs.reset()
        assert rig.envs.step(np.zeros((1, 3), np.float32)).reward[0] == pytest.approx(1000, abs=1)
    monkeypatch.setitem(gym.registry, "Hopper-v5", replace(hopper, entry_point=Drift))
    with pytest.raises(ConfigError, match=r"envs:Drift.*env_manager=subprocess"):
        Rig("env=hopper")
