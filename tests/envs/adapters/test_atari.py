import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing

import pipeline
from pipeline.envs.adapters.atari import OneGame
from tests.support.rig import Rig, checkpoint, metrics, train

SMALL = ["collector.env_num=2", "collector.n_sample=64", "model.image_channel_list=[2,2,2]"]


PLAIN_START = "+env.kwargs.noop_max=0", "+env.kwargs.use_fire_reset=false"


def gymnasiums(game):
    raw = gym.make(game, frameskip=1, repeat_action_probability=0)
    return AtariPreprocessing(raw, noop_max=0, terminal_on_life_loss=False)


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["vector", "base"])
def test_a_game_with_lives_equals_gymnasiums_wrappers(manager):
    game, sizes = "ALE/MsPacman-v5", ("collector.env_num=1", "collector.n_sample=900")
    with Rig(
        "env=atari", f"env.id={game}", f"env_manager={manager}", *SMALL, *sizes, *PLAIN_START
    ) as rig:
        rollout = rig.collector.collect()
    env, length = gymnasiums(game), rollout.episode_lengths[0]
    lives, points, endings = env.reset(seed=0)[1]["lives"], [], []
    for t, action in enumerate(rollout.action[:length, 0, 0].int().tolist()):
        frame, reward, over, _, info = env.step(action)
        points.append(reward)
        endings.append(over or 0 < info["lives"] < lives)
        lives = info["lives"]
        if not over:
            ours = rollout.obs["observation"][t + 1, 0, -1].numpy()
            assert np.abs(ours.astype(int) - frame).max() <= 1
    assert over and sum(endings) == 3 and max(points) >= 10
    assert rollout.episode_returns[0] == sum(points)
    assert rollout.reward[:length, 0].tolist() == points and rig.learner.setup.clips_rewards
    assert rollout.terminated[:length, 0].tolist() == endings
    assert not rollout.first[1:length].any()


@pytest.mark.slow
def test_dqn_trains_through_all_of_breakouts_lives(tmp_path):
    replay = "learner.random_collect_size=512", "learner.replay_buffer_size=1000"
    overrides = "env=breakout", "policy=dqn", *SMALL, "model.encoder_hidden_size_list=[8]", *replay
    summary = train(tmp_path, *overrides, "evaluator=none", "max_env_step=704")
    games = sum(row["train_episodes"] for row in metrics(tmp_path))
    assert games >= 2 and 4 * games <= summary["counters"]["lives_lost"] <= 4 * (games + 2)


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({}, 0),
        ({"episodic_life": True, "repeat_action_probability": 0.25}, 0),
        ({"continuous": True}, np.zeros(3, np.float32)),
    ],
)
def test_the_ball_is_served_after_each_life_for_a_player_who_never_fires(options, idle):
    env = OneGame(game="breakout", **options)
    env.reset(seed=0)
    lives, over = [], False
    while not over and len(lives) < 600:
        *_, over, _, info = env.step(idle)
        lives.append(info["lives"])
    assert over and list(dict.fromkeys(lives)) == [5, 4, 3, 2, 1, 0]


def test_scores_are_raw_points_under_env_gym_too():
    score = pipeline.evaluate(None, agent="random", env={"id": "ALE/MsPacman-v5"}, n_episode=2)
    assert all(value >= 100 and value % 10 == 0 for value in score["returns"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        ["policy=ppo"],
        [
            "policy=dqn",
            "learner.random_collect_size=64",
            "learner.replay_buffer_size=1000",
        ],
    ],
    ids=["ppo", "dqn"],
)
def test_pong_trains_and_its_agent_plays_a_single_env(options, tmp_path):
    evaluation = "evaluator.n_episode=1", "evaluator.max_episode_steps=70"
    overrides = "env=pong", *options, *SMALL, "model.encoder_hidden_size_list=[8]"
    assert train(tmp_path, *overrides, *evaluation, "max_env_step=128")["final_return"] <= 0
    if replay := checkpoint(tmp_path)["training"]["learner"].get("replay"):
        [(_, rows, _)] = replay["files"]
        [path] = (tmp_path / "checkpoints" / "replay").iterdir()
        assert path.stat().st_size // rows // (84 * 84) == 1  # each frame once, as bytes
    with Rig(*overrides) as rig:
        env = rig.eval_factory.source.make()
    assert env.action_space.contains(pipeline.load_agent(tmp_path).act(env.reset(seed=0)[0]))
