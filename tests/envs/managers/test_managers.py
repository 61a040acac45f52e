"""What every env manager promises."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from pipeline.errors import ConfigError, EnvError
from pipeline.system import shared_array
from tests.support.rig import Rig, toy

COUNTERS = {
    "base": toy("Counter"),
    "shared memory": toy("Counter", "subprocess"),
    "pipes": [*toy("Counter", "subprocess"), "env_manager.shared_memory=false"],
    **{m: toy("VectorCounter", "auto", mode=m) for m in ("NextStep", "SameStep", "Disabled")},
}


def zeros(envs):
    return np.zeros((envs.count, envs.layout.codec.width), np.float32)


@pytest.mark.parametrize("overrides", COUNTERS.values(), ids=COUNTERS)
def test_only_real_transitions_are_reported_though_the_env_reuses_its_array(overrides):
    with Rig(*overrides) as rig:
        observations, steps = [rig.envs.reset()], []
        for _ in range(8):
            steps.append(rig.envs.step(zeros(rig.envs)))
            observations.append(steps[-1].obs)
    seen = [
        (
            obs["observation"][0, 0],
            (step.final_obs if step.ended[0] else step.obs)["observation"][0, 0],
        )
        for obs, step in zip(observations, steps, strict=False)
        if step.valid[0]
    ]
    assert seen[:6] == [(0, 1), (1, 2), (2, 3)] * 2


@pytest.mark.parametrize("manager", ["base", "subprocess", "batched", "envpool"])
def test_actions_are_clipped_before_the_env_sees_them(manager):
    with Rig("env=hopper", f"env_manager={manager}", "collector.env_num=2") as rig:
        rewards = []
        for action in (1, 3, 0.5):
            rig.envs.skip_ahead(episodes=0, steps=0)
            rig.envs.reset()
            rewards.append(rig.envs.step(zeros(rig.envs) + action).reward.tolist())
    assert rewards[0] == rewards[1] != rewards[2]


@pytest.mark.parametrize("manager", ["base", "batched", "envpool"])
def test_no_two_envs_share_a_random_stream(manager):
    firsts = set()
    for seed in (0, 1):
        with Rig(
            "env=hopper", f"env_manager={manager}", "collector.env_num=4", f"seed={seed}"
        ) as rig:
            evaluation = rig.eval_factory.build(range(4))
            for envs in (rig.envs, evaluation):
                firsts |= {row.tobytes() for row in envs.reset()["observation"]}
            evaluation.close()
    assert len(firsts) == 16


def test_envpool_spends_no_step_on_a_reset():
    with Rig("env=pendulum", "env_manager=envpool", "env.max_episode_steps=3") as rig:
        rig.envs.reset()
        steps = [rig.envs.step(zeros(rig.envs)) for _ in range(6)]
    assert [step.truncated[0] for step in steps] == [False, False, True] * 2
    assert all(step.valid.all() and (step.reward < 0).all() for step in steps)
    assert not np.allclose(steps[2].final_obs["observation"], steps[2].obs["observation"])


def test_weights_are_identical_under_base_and_subprocess_at_any_worker_count():
    def weights(manager, *overrides):
        with Rig(*toy("Drift", manager), *overrides) as rig:
            rig.update(4)
            return rig.weights()

    expected = weights("base")
    assert torch.equal(weights("subprocess", "env_manager.workers=1"), expected)
    piped = weights("subprocess", "env_manager.workers=3", "env_manager.shared_memory=false")
    assert torch.equal(piped, expected)
    assert not torch.equal(weights("base", "seed=1"), expected)


def test_too_little_shared_memory_means_pipes(monkeypatch, capsys):
    real = shared_array.tempfile.TemporaryFile

    def full_when_in_memory(dir=None):
        return real() if dir is None else open("/dev/full", "wb")  # noqa: PTH123

    monkeypatch.setattr(shared_array.tempfile, "TemporaryFile", full_when_in_memory)
    with Rig(*toy("Counter", "subprocess")) as rig:
        assert rig.collector.collect().episode_returns == [3] * 8
    [line] = capsys.readouterr().err.splitlines()
    assert "shared memory" in line and "pipes" in line


def test_workers_can_make_an_env_that_only_this_process_registered():
    class Local(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 1, 7.0, True, False, {}

    gym.register("Local-v0", entry_point=Local)
    with Rig(*toy("Counter", "subprocess"), "env.id=Local-v0") as rig:
        assert set(rig.collector.collect().episode_returns) == {7}


@pytest.mark.parametrize(
    ("how", "at", "message"),
    [
        ("observation", 2, "Training env 0 returned NaN or infinity in observation at its step 2"),
        ("observation", 5, "Training env 0 returned NaN or infinity in observation at its step 5"),
        ("reward", 7, "Training env 0 returned NaN or infinity as reward at its step 7"),
        ("shape", 2, r"env 0, in step: observation has shape \(2,\), but its space says \(1,\)"),
        ("raise", 2, "(?s)Training env 0 raised in step.*support/envs.py.*the env's own words"),
    ],
)
def test_bad_output_names_the_env_the_step_and_the_field(how, at, message):
    with Rig(*toy("Faulty", how=how, at=at)) as rig, pytest.raises(EnvError, match=message):
        rig.collector.collect()


def test_an_old_style_env_is_told_how_to_adapt():
    with Rig(*toy("OldStyle")) as rig, pytest.raises(EnvError, match="terminated, truncated, info"):
        rig.collector.collect()


def test_wrappers_and_evaluation_options_reach_the_env():
    stack = "{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:4}"
    with Rig(*toy("Counter"), f"env.wrappers=[{stack}]", "+env.eval_kwargs.offset=9") as rig:
        assert rig.envs.reset()["observation"].tolist() == [[[0]] * 4] * 4
        assert rig.eval_factory.build(range(1)).reset()["observation"].tolist() == [[[9]] * 4]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=gym", "env.id=CartPol-v1"], "Did you mean 'CartPole-v1'"),
        (["env=gym", "env.id=nowhere:Env-v0"], "cannot import 'nowhere'"),
        (["env=cartpole", "+env.kwargs.colour=red"], "env.kwargs.colour"),
        (["env=cartpole", "env_manager=batched"], "not CartPole-v1"),
        (["env=pendulum", "env_manager=vector"], "no vector entry point"),
        (["env=pendulum", "env_manager=envpool", "+env.kwargs.g=3"], "env.kwargs.g"),
        (toy("VectorCounter"), "env_manager=vector"),
    ],
)
def test_what_cannot_be_built_is_named(overrides, message):
    with pytest.raises(ConfigError, match=message):
        Rig(*overrides)


@pytest.mark.parametrize(
    ("overrides", "extra"), [(["env=lunarlander"], "box2d"), (["env_manager=envpool"], "envpool")]
)
def test_a_missing_extra_comes_with_its_install_command(overrides, extra, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=rf"pip install '.\[{extra}\]'"):
        Rig(*overrides)
