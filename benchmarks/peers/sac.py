"""SAC of Stable-Baselines3, or of SBX, on HalfCheetah at the sizes of our `policy=sac`."""

import importlib
import json
import sys
import time

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

ENVS, BATCH, REPLAY_RATIO, WARM_UP = 16, 256, 32, 256


def main() -> None:
    library, steps, kind, threads = sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    torch.set_num_threads(threads)
    vector = SubprocVecEnv if kind == "subprocess" else DummyVecEnv
    envs = make_vec_env("HalfCheetah-v5", ENVS, seed=0, vec_env_cls=vector)
    updates = {"train_freq": 4, "gradient_steps": 4 * ENVS * REPLAY_RATIO // BATCH}
    sac = importlib.import_module(library).SAC
    model = sac("MlpPolicy", envs, batch_size=BATCH, learning_starts=WARM_UP, **updates)
    model.learn(WARM_UP + 8 * ENVS)  # SBX compiles here, which is start-up
    before, started = model.num_timesteps, time.monotonic()
    model.learn(steps, reset_num_timesteps=False)
    speed = (model.num_timesteps - before) / (time.monotonic() - started)
    envs.close()
    print(json.dumps({"steps_per_second": speed}))


if __name__ == "__main__":
    main()
