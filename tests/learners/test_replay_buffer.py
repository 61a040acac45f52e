"""The replay against a plain list of everything that happened."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import EnvError
from pipeline.learners.priorities import Priorities
from pipeline.learners.replay_buffer import ReplayBuffer
from tests.support import envs
from tests.support.rig import Rig, make_config, toy_dqn


@given(
    size=st.integers(12, 200),
    nstep=st.integers(1, 4),
    stacked=st.booleans(),
    rollouts=st.integers(1, 6),
    manager=st.sampled_from(["base", "NextStep"]),
    seed=st.integers(0, 99),
)
def test_every_sample_is_a_true_piece_of_one_episode(size, nstep, stacked, rollouts, manager, seed):
    overrides = toy_dqn("Film") if manager == "base" else toy_dqn("VectorFilm", "auto")
    config = make_config(*overrides, "collector.env_num=2", "collector.n_sample=10", f"seed={seed}")
    envs.Film.log.clear()
    with Rig(config=replace(config, env=replace(config.env, norm_obs=False))) as rig:
        replay = ReplayBuffer(rig.model.layout, 2, size, nstep, stacked)
        for _ in range(rollouts):
            replay.add(rig.collector.collect())
    log = envs.Film.log  # from a stack's bytes to what followed it
    if not replay.can_sample:
        return
    _, batch = replay.sample(300, np.random.default_rng(0), beta=1)
    for i, stack in enumerate(batch.obs["observation"].numpy()):
        steps, rewards = int(batch.steps[i]), []
        assert batch.action[i] == log[stack.tobytes()][0]
        for _ in range(steps):
            _, reward, terminated, stack = log[stack.tobytes()]
            rewards.append(reward)
        assert 1 <= steps <= nstep and batch.terminated[i] == terminated
        assert batch.rewards[i].tolist() == rewards + [0] * (nstep - steps)
        assert terminated or np.array_equal(batch.next_obs["observation"][i], stack)
        # It stops short only at the end of an episode, or at the newest steps.
        after = log.get(stack.tobytes())
        assert steps == nstep or after is None or after[3].tobytes() not in log
    if (
        size >= 8 * len(log) + 20
    ):  # nothing was overwritten, so only each env's newest step is missing
        assert len(batch.obs["observation"].unique(dim=0)) >= len(log) - 2


def test_images_that_are_not_a_stack_are_noticed():
    with (
        Rig(*toy_dqn("Film", shuffled=True), "learner.stacked_frames=true") as rig,
        pytest.raises(EnvError, match="stacked_frames=false"),
    ):
        rig.update()


@given(size=st.sampled_from([1, 2, 16, 17, 48, 5000]), data=st.data())
def test_only_indices_with_weight_are_drawn_at_any_size(size, data):
    priorities, plain = Priorities(size), np.zeros(size)
    changes = st.tuples(st.integers(0, size - 1), st.sampled_from([0.0, 1.0, 2.0]))
    for index, weight in [*data.draw(st.lists(changes, max_size=8)), (size - 1, 1.0)]:
        priorities.set(np.array([index]), weight)
        plain[index] = weight
    assert priorities.total == plain.sum()
    counts = np.bincount(priorities.draw(4000, np.random.default_rng(0)), minlength=size)
    assert counts.nonzero()[0].tolist() == plain.nonzero()[0].tolist()
    np.testing.assert_allclose(counts / 4000, plain / plain.sum(), atol=0.04)


def test_draws_follow_the_priorities():
    priorities = Priorities(10)
    priorities.set(np.array([0, 5, 9]), np.array([1.0, 3, 4]))
    counts = np.bincount(priorities.draw(20_000, np.random.default_rng(0)), minlength=10)
    assert (counts / 20_000).tolist() == pytest.approx(
        [1 / 8, 0, 0, 0, 0, 3 / 8, 0, 0, 0, 0.5], abs=0.01
    )
    assert np.count_nonzero(counts) == 3


def test_weights_undo_the_priorities():
    with Rig(*toy_dqn("Counter", length=1), "collector.env_num=1", "collector.n_sample=2") as rig:
        replay = ReplayBuffer(rig.model.layout, 1, 10, 1, stacked=False)
        replay.add(rig.collector.collect())
    replay.prioritise(np.array([1, 2]), np.array([1.0, 4.0]))
    rows, batch = replay.sample(50, np.random.default_rng(0), beta=0.5)
    assert dict(zip(rows.tolist(), batch.weight.tolist(), strict=True)) == {1: 1, 2: 0.5}


def test_minibatches_that_are_drawn_together_are_those_that_are_drawn_one_by_one():
    priorities = Priorities(50)
    priorities.set(np.arange(50), np.arange(50.0))
    rng = np.random.default_rng(0)
    one_by_one = [priorities.draw(8, rng) for _ in range(3)]
    together = priorities.draw(24, np.random.default_rng(0), batches=3)
    assert together.tolist() == np.concatenate(one_by_one).tolist()
