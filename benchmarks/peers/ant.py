"""A peer's PPO on Ant-v5 for some seconds, at the recipe that the peer ships.

rl_games and Sample Factory step EnvPool's Ant-v5. Stable-Baselines3 steps Gymnasium's, with the RL
Baselines3 Zoo's recipe: its defaults, with observations and rewards normalised.
"""

import argparse
import contextlib
import importlib.resources
from typing import Any

import gymnasium
import torch

from benchmarks.peers.timekeeper import Timekeeper

ENV_ID = "Ant-v5"


def watch_envpool(seconds: float) -> None:
    """Both peers ask EnvPool for Ant-v4 in old Gym's interface. Give them v5, in Gymnasium's."""
    import envpool

    def make(_: str, env_type: str, **options: Any) -> Any:
        pool = envpool.make_gymnasium(ENV_ID, **options)
        keeper, step = Timekeeper(options["num_envs"], seconds), pool.step

        def watched_step(*arguments: Any) -> Any:
            _, rewards, terminated, truncated, _ = result = step(*arguments)
            keeper.count(rewards, terminated | truncated)
            return result

        pool.step = watched_step
        return pool

    envpool.make = make


def rl_games(seconds: float, seed: int) -> None:
    import yaml
    from rl_games.torch_runner import Runner

    watch_envpool(seconds)
    path = importlib.resources.files("rl_games") / "configs/mujoco/ant_envpool.yaml"
    recipe = yaml.safe_load(path.read_text())
    params, threads = recipe["params"], torch.get_num_threads()
    params["seed"] = params["config"]["env_config"]["seed"] = seed
    # Mixed precision is for GPUs, and compiling makes it slower on a CPU.
    params["config"] |= {"device": "cpu", "mixed_precision": False, "torch_compile": False}
    runner = Runner()
    runner.load(recipe)
    torch.set_num_threads(threads)
    runner.run({"train": True})


def sample_factory_env(name: str, *arguments: Any, **options: Any) -> Any:
    """Sample Factory also calls this in another process, to read the spaces."""
    from sf_examples.envpool.mujoco import envpool_mujoco_utils as utils

    utils.mujoco_env_by_name(name).env_id = ENV_ID
    env = utils.make_mujoco_env(name, *arguments, **options)
    gymnasium.Wrapper.num_agents = env.num_agents  # its wrappers expect Gymnasium 0.29's forwarding
    return env


def sample_factory(seconds: float, seed: int) -> None:
    from sample_factory.envs.env_utils import register_env
    from sample_factory.train import run_rl
    from sf_examples.envpool.mujoco import train_envpool_mujoco as example

    watch_envpool(seconds)
    register_env("mujoco_ant", sample_factory_env)
    run_rl(example.parse_mujoco_cfg(["--env=mujoco_ant", "--device=cpu", f"--seed={seed}"]))


def sb3(seconds: float, seed: int) -> None:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs, keeper = VecNormalize(make_vec_env(ENV_ID, seed=seed)), Timekeeper(1, seconds)

    def count(variables: dict[str, Any], _: Any) -> bool:
        keeper.count(envs.get_original_reward(), variables["dones"])
        return True

    PPO("MlpPolicy", envs, seed=seed, device="cpu").learn(10**9, callback=count)


def main() -> None:
    peers = {peer.__name__: peer for peer in (rl_games, sample_factory, sb3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("seconds", type=float)
    parser.add_argument("threads", type=int, help="torch's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", required=True, help="an empty one, for the peer's own logs")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with contextlib.chdir(options.folder):
        peers[options.peer](options.seconds, options.seed)


if __name__ == "__main__":
    main()
