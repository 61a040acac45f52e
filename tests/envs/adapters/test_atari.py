import numpy as np
import pytest

import pipeline
from tests.support.rig import Rig, checkpoint, train

SMALL = ["collector.env_num=2", "collector.n_sample=64", "model.image_channel_list=[2,2,2]"]


def play_randomly(envs):
    envs.reset()
    rng, steps = np.random.default_rng(0), []
    while not steps or not steps[-1].ended[0]:
        steps.append(envs.step(rng.integers(6, size=(1, 1)).astype(np.float32)))
    envs.close()
    return len(steps), max(step.reward[0] for step in steps)


def test_training_has_single_lives_and_clipped_rewards_and_evaluation_has_neither():
    with Rig("env=atari", "env.id=ALE/SpaceInvaders-v5", *SMALL) as rig:
        life, clipped = play_randomly(rig.factory.build(range(1)))
        game, raw = play_randomly(rig.eval_factory.build(range(1)))
    assert clipped == 1 and raw >= 5 and game > 1.3 * life


@pytest.mark.parametrize(
    "options",
    [
        ["policy=ppo"],
        [
            "policy=dqn",
            "learner.random_collect_size=64",
            "learner.replay_buffer_size=1000",
            "learner.save_replay=true",
        ],
    ],
    ids=["ppo", "dqn"],
)
def test_pong_trains_and_its_agent_plays_a_single_env(options, tmp_path):
    evaluation = "evaluator.n_episode=1", "evaluator.max_episode_steps=70"
    overrides = "env=pong", *options, *SMALL, "model.encoder_hidden_size_list=[8]"
    assert train(tmp_path, *overrides, *evaluation, "max_env_step=128")["final_return"] <= 0
    if replay := checkpoint(tmp_path)["training"]["learner"].get("replay"):
        assert replay["obs"]["observation"].nbytes == 1000 * 84 * 84  # each frame once, as bytes
    with Rig(*overrides) as rig:
        env = rig.eval_factory.source.make()
    assert env.action_space.contains(pipeline.load_agent(tmp_path).act(env.reset(seed=0)[0]))
