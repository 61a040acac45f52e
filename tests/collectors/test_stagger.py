import pytest
import torch

from tests.support.rig import Rig, interrupted, metrics, resume, same_weights, toy, train

LIMIT = "env.max_episode_steps=20"  # rollouts of `toy` are 8 steps of 4 envs
MANAGERS = {
    "base": toy("Counter", length=99),
    "subprocess": toy("Counter", "subprocess", length=99),
    "batched": [
        *(line for line in toy("", "batched") if "env.id" not in line),
        "env.id=HalfCheetah-v5",
    ],
}


def collect(*overrides, count=8):
    with Rig(*overrides) as rig:
        return [rig.collector.collect() for _ in range(count)]


def episode_ends(rollouts):
    """For each env, how many steps it had made when each episode ended."""
    ended = torch.cat([rollout.terminated | rollout.truncated for rollout in rollouts])
    steps = torch.cat([rollout.valid for rollout in rollouts]).cumsum(0)
    return [steps[:, env][ended[:, env]].tolist()[:3] for env in range(4)]


def lengths(rollouts):
    return {length for rollout in rollouts for length in rollout.episode_lengths}


@pytest.mark.parametrize("manager", MANAGERS)
def test_first_episodes_are_cut_evenly_and_are_no_scores(manager):
    rollouts = collect(*MANAGERS[manager], LIMIT)
    assert episode_ends(rollouts) == [[5, 25, 45], [10, 30, 50], [15, 35, 55], [20, 40, 60]]
    assert lengths(rollouts) == {20}


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_an_env_that_ends_its_own_episodes_has_its_second_cut(mode):
    rollouts = collect(*toy("VectorCounter", "vector", length=20, mode=mode))
    assert episode_ends(rollouts) == [[20, 25, 45], [20, 30, 50], [20, 35, 55], [20, 40, 60]]
    assert lengths(rollouts) == {20}


def test_a_loose_time_limit_does_not_hide_the_real_length():
    ends = episode_ends(collect(*toy("Counter", length=20), "env.max_episode_steps=1000"))
    assert [second for _, second, _ in ends] == [25, 30, 35, 40]


def test_a_cut_bootstraps_from_the_last_observation():
    [rollout] = collect(*MANAGERS["base"], LIMIT, "env.norm_obs=false", count=1)
    assert rollout.truncated[4, 0] and not rollout.terminated.any()
    assert rollout.final_obs["observation"][:, 0].tolist() == [5, 3, 8, 8, 8]


@pytest.mark.parametrize(
    ("settings", "length"), [(["collector.stagger_episodes=false"], 20), ([], 8)]
)
def test_nothing_is_cut_when_off_or_when_a_rollout_holds_a_whole_episode(settings, length):
    rollouts = collect(*toy("Counter", length=length), *settings)
    assert episode_ends(rollouts) == [[length, 2 * length, 3 * length]] * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        [*MANAGERS["base"], LIMIT, "runner=parallel"],
        [*MANAGERS["batched"], LIMIT],
        toy("VectorCounter", "vector", length=11),
    ],
    ids=["parallel", "batched", "vector"],
)
def test_a_run_resumes_exactly_between_cuts(tmp_path, settings):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    train(whole, *settings, "max_env_step=192")
    interrupted(parts, 1 if LIMIT in settings else 2, *settings, "max_env_step=192")
    resume(parts)
    assert same_weights(whole, parts) and metrics(whole) == metrics(parts)
