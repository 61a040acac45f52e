"""rsl_rl's PPO on our batched quadruped, so that it has the very same physics at the same speed."""

import argparse
import json
import os
import time

import numpy as np
import psutil
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from pipeline.config.compose import compose
from pipeline.envs.factory import env_factories

STEPS_PER_ENV = 24
RECIPES = {  # mjlab's for the Go1, and ours as far as rsl_rl has the same settings
    "mjlab": {"sizes": [512, 256, 128], "std": 1.0, "gamma": 0.99, "lam": 0.95, "entropy": 0.01},
    "ours": {"sizes": [128, 128], "std": 0.37, "gamma": 0.97, "lam": 0.9, "entropy": 0.004},
}


class Quadrupeds(VecEnv):
    """Prints its episodes as JSON, and ends the process, once that has used up its seconds."""

    def __init__(self, seconds: float, clock: str) -> None:
        config = compose(["env=quadruped"]).config
        self.num_envs = config.collector.env_num
        self._envs = env_factories(config)[0].build(range(self.num_envs), lambda: False)
        self.num_actions = self._envs.layout.codec.width
        self.max_episode_length = self._envs.time_limit
        self.device = "cpu"
        self.cfg = {}
        self._seconds = seconds
        self._clock = clock
        self._started = psutil.Process().create_time()
        self._obs = self._envs.reset()
        self._steps = 0
        self._returns = np.zeros(self.num_envs)
        self._episodes: list[tuple[float, float]] = []
        # As rsl_rl's `init_at_random_ep_len` does, so that the episodes do not all end together.
        self._cut_at = np.linspace(1, self.max_episode_length, self.num_envs).astype(int)

    def get_observations(self) -> TensorDict:
        groups = {key.rpartition("/")[2]: torch.tensor(x).float() for key, x in self._obs.items()}
        return TensorDict(groups, batch_size=[self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        self._steps += 1
        step = self._envs.step(actions.numpy(), cut=self._cut_at == self._steps)
        self._obs = step.obs
        self._returns += step.reward
        now = time.process_time() if self._clock == "cpu" else time.time() - self._started
        whole = step.ended if step.cut is None else step.ended & ~step.cut
        self._episodes += [(now, value) for value in self._returns[whole].tolist()]
        done = step.ended | step.failed
        self._returns[done] = 0
        if now >= self._seconds:
            result = {"env_steps": self._steps * self.num_envs, "episodes": self._episodes}
            print(json.dumps(result), flush=True)
            os._exit(0)
        reward = torch.tensor(0.02 * step.reward).float()  # its tasks scale rewards by the step
        extras = {"time_outs": torch.tensor(step.truncated)}
        return self.get_observations(), reward, torch.tensor(done), extras


def runner_config(recipe: dict) -> dict:
    model = {
        "class_name": "MLPModel",
        "hidden_dims": recipe["sizes"],
        "activation": "elu",
        "obs_normalization": True,
    }
    gaussian = {"class_name": "GaussianDistribution", "init_std": recipe["std"]}
    algorithm = {
        "class_name": "PPO",
        "num_learning_epochs": 5,
        "num_mini_batches": 4,
        "learning_rate": 1e-3,
        "schedule": "adaptive",
        "desired_kl": 0.01,
        "gamma": recipe["gamma"],
        "lam": recipe["lam"],
        "entropy_coef": recipe["entropy"],
    }
    return {
        "num_steps_per_env": STEPS_PER_ENV,
        "save_interval": 10**9,
        "obs_groups": {"actor": ["actor"], "critic": ["critic"]},
        "actor": model | {"distribution_cfg": gaussian},
        "critic": dict(model),
        "algorithm": algorithm,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("seconds", type=float)
    parser.add_argument("clock", choices=["wall", "cpu"])
    parser.add_argument("threads", type=int)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    envs = Quadrupeds(options.seconds, options.clock)
    OnPolicyRunner(envs, runner_config(RECIPES[options.recipe])).learn(10**9)


if __name__ == "__main__":
    main()
