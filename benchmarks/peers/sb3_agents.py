"""Stable-Baselines3's PPO on simple_spread through SuperSuit, at the sizes of our recipe."""

import argparse
import json
import time

import supersuit
import torch
from mpe2 import simple_spread_v3
from stable_baselines3 import PPO

from pipeline.system.machine import available_cores

ENVS = 32
AGENTS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int)
    parser.add_argument("envs", choices=["in-process", "subprocess"])
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    workers = available_cores() if options.envs == "subprocess" else 0
    agents_as_envs = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v3.parallel_env())
    envs = supersuit.concat_vec_envs_v1(agents_as_envs, ENVS, workers, "stable_baselines3")
    network = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
    sizes = {"n_steps": 64, "batch_size": 512, "n_epochs": 4}
    model = PPO("MlpPolicy", envs, **sizes, policy_kwargs=network, device="cpu")
    started = time.monotonic()
    model.learn(options.steps * AGENTS)  # it counts each agent's action as a step
    seconds = time.monotonic() - started
    envs.close()
    print(json.dumps({"steps_per_second": model.num_timesteps / AGENTS / seconds}))


if __name__ == "__main__":
    main()
