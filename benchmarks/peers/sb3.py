"""Stable-Baselines3's PPO at the reference's settings, with the reference's network."""

import argparse
import json
import time

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv


class SharedEncoder(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, features_dim=64)
        self.layers = torch.nn.Sequential(*create_mlp(space.shape[0], 0, [128, 128, 64]))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env_id")
    parser.add_argument("steps", type=int)
    parser.add_argument("envs", choices=["in-process", "subprocess"])
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    kind = SubprocVecEnv if options.envs == "subprocess" else DummyVecEnv
    # Start-up is not timed, and forking spares each of the ten workers an import of torch.
    keywords = {"start_method": "fork"} if kind is SubprocVecEnv else {}
    envs = make_vec_env(options.env_id, 10, seed=0, vec_env_cls=kind, vec_env_kwargs=keywords)
    network = {
        "features_extractor_class": SharedEncoder,
        "net_arch": [64],
        "activation_fn": torch.nn.ReLU,
        "log_std_init": -0.5,
    }
    sizes = {"n_steps": 320, "batch_size": 320, "n_epochs": 10}
    model = PPO("MlpPolicy", envs, **sizes, ent_coef=0.001, policy_kwargs=network, device="cpu")
    started = time.monotonic()
    model.learn(options.steps)
    seconds = time.monotonic() - started
    envs.close()
    print(json.dumps({"steps_per_second": model.num_timesteps / seconds}))


if __name__ == "__main__":
    main()
