"""DI-engine's reference config on Gymnasium's Ant-v5. Runs in DI-engine's environment, not ours.

The clock starts at the first collection, which leaves out start-up and the first evaluation.
"""

import contextlib
import json
import sys
import tempfile
import time
from typing import Any

import gym
import gymnasium
import numpy as np
import torch
from ding.entry import serial_pipeline_onpolicy
from ding.envs import BaseEnv, BaseEnvTimestep
from ding.utils import ENV_REGISTRY
from ding.worker import SampleSerialCollector
from dizoo.mujoco.config.ant_onppo_config import create_config, main_config


@ENV_REGISTRY.register("ant_v5")
class AntV5(BaseEnv):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (105,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (8,), np.float32)
    reward_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, cfg: dict) -> None:
        self._env = gymnasium.make("Ant-v5")

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        self._env.reset(seed=seed)

    def reset(self) -> np.ndarray:
        self._return = 0.0
        return self._env.reset()[0].astype(np.float32)

    def step(self, action: np.ndarray) -> BaseEnvTimestep:
        obs, reward, terminated, truncated, _ = self._env.step(np.clip(action, -1, 1))
        self._return += float(reward)
        done = terminated or truncated
        info = {"eval_episode_return": self._return} if done else {}
        return BaseEnvTimestep(obs.astype(np.float32), np.float32([reward]), done, info)

    def close(self) -> None:
        self._env.close()

    def __repr__(self) -> str:
        return "Ant-v5"


def main() -> None:
    steps, manager, threads = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    torch.set_num_threads(threads)
    # The released config differs from the reference in these. Its default model is the reference's.
    policy, main_config.env.manager = main_config.policy, {"shared_memory": False}
    policy.model = {"action_space": "continuous", "obs_shape": 105, "action_shape": 8}
    policy.cuda, policy.learn.batch_size, policy.collect.n_sample = False, 320, 3200
    del policy.learn["lr_scheduler"]
    main_config.env.evaluator_env_num = main_config.env.n_evaluator_episode = 1
    create_config.env, create_config.env_manager = {"type": "ant_v5"}, {"type": manager}
    collect, starts = SampleSerialCollector.collect, []

    def timed_collect(*arguments: Any, **keywords: Any) -> Any:
        starts.append(time.monotonic())
        return collect(*arguments, **keywords)

    SampleSerialCollector.collect = timed_collect
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        serial_pipeline_onpolicy((main_config, create_config), seed=0, max_env_step=steps)
        seconds = time.monotonic() - starts[0]
    print(json.dumps({"steps_per_second": len(starts) * 3200 / seconds}))


if __name__ == "__main__":
    main()
