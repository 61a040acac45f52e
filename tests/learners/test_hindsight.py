"""Hindsight on an env that walks 0, 1, 2, ..., so that every sample can be worked by hand."""

import numpy as np
import pytest

from pipeline.envs.goals import GoalFunction
from pipeline.errors import ConfigError, EnvError
from pipeline.learners.goal_rules import GoalRules, GoalSteps
from tests.support.rig import Rig, interrupted, metrics, resume, same_weights, toy_dqn, train


def line(name="Line", *overrides, manager="base", **kwargs):
    base = toy_dqn(f"Goal{name}", manager, module="goal_envs", **kwargs)
    return [*base, "learner.replay_buffer_size=2000", "policy.nstep=3", *overrides]


def filled(name="Line", steps=10, *overrides, **kwargs):
    """Return a learner whose replay has that many steps of one env."""
    sizes = ["collector.env_num=1", f"collector.n_sample={steps}", "learner.random_collect_size=0"]
    with Rig(*line(name, *sizes, "learner.replay_ratio=0.01", *overrides, **kwargs)) as rig:
        rig.update()
    return rig.learner


def under_goal(learner, goal):
    """For each place that a sample starts from: its rewards, where it ends, and `terminated`."""
    rows, batch = learner._replay.sample(200, np.random.default_rng(0), beta=1)
    goals = np.full((200, 1), goal, "f4")
    learner._hindsight.set_goals(learner._replay, rows, goals, batch, np.arange(200))
    assert (batch.obs["desired_goal"] == goal).all()
    assert (batch.next_obs["desired_goal"] == goal).all()
    starts = batch.obs["achieved_goal"][:, 0].int()
    ends = -batch.next_obs["observation"][:, 0].int()
    assert (ends - starts == batch.steps).all()
    columns = starts, batch.rewards, ends, batch.terminated
    samples = zip(*(column.tolist() for column in columns), strict=True)
    return {start: tuple(rest) for start, *rest in samples}


def goals_by_start(learner):
    rng = np.random.default_rng(0)
    rows, batch = learner._replay.sample(1000, rng, beta=1)
    learner._hindsight.relabel(learner._replay, rows, batch, rng)
    starts = batch.obs["achieved_goal"][:, 0].int().tolist()
    goals = batch.obs["desired_goal"][:, 0].int().tolist()
    assert 150 < goals.count(99) < 250
    found = {}
    for start, goal in zip(starts, goals, strict=True):
        if goal != 99:
            found.setdefault(start, set()).add(goal)
    return found


@pytest.mark.parametrize("name", ["Line", "OneGoalAtATime", "OnlyBatches"])
def test_a_goal_that_ends_nothing_pays_once_and_a_time_limit_is_bootstrapped(name):
    assert under_goal(filled(name), 2) == {
        0: ([-1, 10, -1], 3, False),
        1: ([10, -1, -1], 4, False),
        2: ([-1, -1, -1], 5, False),
        3: ([-1, -1, 0], 5, False),
        4: ([-1, 0, 0], 5, False),
    }


@pytest.mark.parametrize("name", ["Line", "SaysWhenItEnds"])
def test_the_new_goal_ends_a_sample_and_the_real_one_no_longer_does(name):
    assert under_goal(filled(name, 8, goal=4, stops=True), 2) == {
        0: ([-1, 10, 0], 2, True),
        1: ([10, 0, 0], 2, True),
        2: ([-1, -1, 0], 4, False),
        3: ([-1, 0, 0], 4, False),
    }


@pytest.mark.parametrize("name", ["Line", "SaysWhenItEnds"])
def test_a_fall_ends_the_episode_under_any_goal(name):
    samples = under_goal(filled(name, 8, pit=4), 1)
    assert samples[2] == ([-1, -1, 0], 4, True)
    assert samples[3] == ([-1, 0, 0], 4, True)


def test_with_masks_a_sample_that_ended_on_its_goal_keeps_it():
    # The last state has no mask to bootstrap by. Three steps from any place but 0 reach it.
    learner = filled("Masked", 8, goal=4, stops=True)
    rng = np.random.default_rng(0)
    rows, batch = learner._replay.sample(200, rng, beta=1)
    learner._hindsight.relabel(learner._replay, rows, batch, rng)
    is_relabelled = batch.obs["desired_goal"] != 4
    assert set(batch.obs["achieved_goal"][is_relabelled].tolist()) == {0}
    assert batch.next_obs["action_mask"][~batch.terminated].any(dim=1).all()


@pytest.mark.parametrize("setting", ["model.actor_keys", "model.critic_keys"])
def test_a_network_that_cannot_see_the_goal_is_not_given_others(setting):
    overrides = line("Line", "policy=sac", f"{setting}=[observation]", continuous=True)
    with Rig(*overrides) as rig:
        assert rig.learner._hindsight is None
    with pytest.raises(ConfigError, match=f"{setting} leaves out desired_goal"):
        Rig(*overrides, "learner.her=true")


def test_a_simulator_that_allows_one_copy_still_trains(tmp_path):
    alone = "collector.env_num=1", "evaluator=none", "learner.her=true"
    overrides = [item for item in line("OnlyCopy", *alone) if "evaluator." not in item]
    assert train(tmp_path / "run", *overrides)["env_steps"] == 96


def test_a_dense_reward_is_recomputed():
    assert under_goal(filled("Dense", goal=7), 2)[0] == ([-1, 0, -1], 3, False)


def test_goals_come_from_later_in_the_episode_up_to_its_final_observation():
    assert goals_by_start(filled(steps=6, pit=3)) == {0: {1, 2, 3}, 1: {2, 3}, 2: {3}}


def test_goals_stop_at_the_write_head_of_a_ring_that_has_wrapped():
    # Ten steps fill rows for the places 0 to 9, and seven rows keep 3 to 9.
    learner = filled("Line", 10, "env.max_episode_steps=50", "learner.replay_buffer_size=7")
    assert goals_by_start(learner) == {start: set(range(start + 1, 10)) for start in range(3, 9)}
    assert under_goal(learner, 9)[7] == ([-1, 10, 0], 9, False)


def test_each_env_and_episode_keeps_to_its_own_future():
    overrides = "learner.replay_buffer_size=44", "env.max_episode_steps=3"
    with Rig(*line("Line", *overrides)) as rig:
        for _ in range(5):
            rig.update()
            assert goals_by_start(rig.learner) == {0: {1, 2, 3}, 1: {2, 3}, 2: {3}}


def test_a_prize_that_the_env_never_paid_counts_in_full_and_sets_the_unit():
    with Rig(*line(prize=5000, fee=0)) as rig:
        rig.update(2)
    assert under_goal(rig.learner, 1)[0][0] == [5000, 0, 0]
    assert rig.model.units.reward == 5000


def test_the_networks_see_goals_though_the_env_never_varies_its_own():
    with Rig(*line("Line", "env.norm_obs=true")) as rig:
        rig.update()
    assert rig.model.actor.normaliser.by_key()["desired_goal"].scale > 0


FAULTS = [
    (line("NeedsInfo"), "KeyError: 'cost'"),
    (line("MayUseInfo"), "gave a reward of -2, but its compute_reward gives -1"),
    (line("IgnoresItsArguments", "collector.n_sample=1000"), "its first two arguments"),
    (line("SaysWhenItEnds", goal=2), "true for a step that did not terminate"),
    (line("Dense", goal=7, pit=4), "Give it compute_terminated"),
    (
        line("Line", "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,min_reward:-0.5}]"),
        "gave a reward of -0.5",
    ),
]


@pytest.mark.parametrize(("overrides", "reason"), FAULTS)
def test_an_env_that_hindsight_would_get_wrong_turns_it_off_or_is_refused(
    overrides, reason, capsys
):
    with Rig(*overrides) as rig:
        row = rig.update(2)
    assert row["minibatches"] and not rig.learner._hindsight.is_active
    said = capsys.readouterr().err
    assert said.count("without hindsight") == 1 and reason in said
    with Rig(*overrides, "learner.her=true") as rig, pytest.raises(EnvError, match=reason):
        rig.update()


def test_rounding_at_a_threshold_is_no_fault():
    def reward(achieved, desired, info):
        return -1.0 * (np.abs(achieved - desired).sum(axis=-1) > np.float32(0.05))

    rules = GoalRules(GoalFunction("compute_reward", reward, np.dtype("f4")), None)
    achieved = np.float32([[0.05], [0.5]]).astype(float)  # the first was 0.0500000008 in the env
    desired = np.zeros((2, 1))
    rules.check(GoalSteps(achieved, desired, desired, np.array([-1.0, -1.0]), np.zeros(2, bool)))
    assert rules.tells_goals_apart


def test_true_names_what_the_env_lacks_and_auto_does_without():
    for overrides, lack in ((line("NoMethod"), "that method"), (toy_dqn("Film"), "those keys")):
        with Rig(*overrides) as rig:
            assert rig.learner._hindsight is None
        with pytest.raises(ConfigError, match=f"lacks {lack}"):
            Rig(*overrides, "learner.her=true")


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        ["policy=sac", "+env.kwargs.continuous=true", "learner.compile=true"],
        ["policy=td3", "+env.kwargs.continuous=true", "runner=parallel"],
        ["env_manager=subprocess", "learner.priority=true"],
    ],
)
def test_a_run_resumes_exactly(more, tmp_path):
    overrides = line("Line", *more, "max_env_step=160", goal=4, stops=True)
    train(tmp_path / "whole", *overrides)
    interrupted(tmp_path / "parts", 3, *overrides)
    resume(tmp_path / "parts")
    assert same_weights(tmp_path / "whole", tmp_path / "parts")


def test_a_resume_can_turn_it_off_but_not_on(tmp_path):
    interrupted(tmp_path / "run", 1, *line())
    resume(tmp_path / "run", "learner.her=false")
    with pytest.raises(ConfigError, match="cannot be turned on"):
        resume(tmp_path / "run", "learner.her=true", "max_env_step=200")


@pytest.mark.slow
def test_dqn_learns_to_flip_bits(tmp_path):
    overrides = [
        *toy_dqn("GoalBits", module="goal_envs", count=10),
        "model.encoder_hidden_size_list=[128]",
        "learner.batch_size=128",
        "learner.replay_ratio=16",
        "learner.learning_rate=3e-3",
        "learner.replay_buffer_size=10000",
        "learner.compile=false",
        "policy.discount_factor=0.9",
        "policy.nstep=1",
        "policy.target_update_freq=20",
        "evaluator.n_episode=20",
        "max_env_step=6000",
    ]
    train(tmp_path / "run", *overrides)
    assert metrics(tmp_path / "run", "eval_return")[-1]["eval_info/is_success"] >= 0.8
