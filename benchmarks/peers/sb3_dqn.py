"""Stable-Baselines3's DQN on Pong: the Nature CNN, batch 32, and a replay ratio of 8."""

import json
import sys
import time

import ale_py
import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

ENVS, REPLAY_SIZE, WARM_UP = 16, 100_000, 128


def pong() -> gym.Env:
    gym.register_envs(ale_py)
    return gym.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0)


def main() -> None:
    steps, kind, threads = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    torch.set_num_threads(threads)
    vector = SubprocVecEnv if kind == "subprocess" else DummyVecEnv
    envs = VecFrameStack(make_atari_env(pong, ENVS, seed=0, vec_env_cls=vector), 4)
    options = {"buffer_size": REPLAY_SIZE, "learning_starts": WARM_UP, "train_freq": 1}
    model = DQN("CnnPolicy", envs, batch_size=32, gradient_steps=ENVS * 8 // 32, **options)
    envs.reset()  # the first one is slow, and is start-up
    started = time.monotonic()
    model.learn(steps)
    speed, replay = model.num_timesteps / (time.monotonic() - started), model.replay_buffer
    envs.close()
    frames = replay.observations.nbytes + replay.next_observations.nbytes
    print(json.dumps({"steps_per_second": speed, "frame_bytes": frames / REPLAY_SIZE}))


if __name__ == "__main__":
    main()
