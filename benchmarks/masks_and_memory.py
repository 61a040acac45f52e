"""Masks and memory beside sb3-contrib's MaskablePPO and RecurrentPPO. Needs a quiet machine.

All get the same steps, the same normalisation and layers of the same width. The peer runs with
our rollout, minibatch, epochs and schedule, and MaskablePPO with its own defaults too. Times
leave out start-up and evaluation.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.contest import LITTLE_EVALUATION
from benchmarks.measure import print_table, train
from benchmarks.returns import score, score_run

ENVS, ROLLOUT, BATCH, EPOCHS, RATE = 16, 1024, 256, 8, 1e-3


class Knapsack(gym.Env):
    """Pack 12 random items, of which about a third fit. Items that no longer fit are masked."""

    observation_space = gym.spaces.Box(0, 2, (25,), np.float32)
    action_space = gym.spaces.Discrete(12)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.weights, self.values = self.np_random.uniform(0.1, 1, (2, 12))
        self.room = 2.0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, self.room = float(self.values[action]), self.room - self.weights[action]
        self.values[action] = 0
        return self._observe(), reward, not self.action_masks().any(), False, {}

    def action_masks(self) -> np.ndarray:
        return (self.values > 0) & (self.weights <= self.room)

    def _observe(self) -> np.ndarray:
        return np.concatenate([self.weights, self.values, [self.room]], dtype=np.float32)


def blind_cartpole() -> gym.Env:
    """CartPole-v1 without its velocities."""
    env = gym.make("CartPole-v1")
    space = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda obs: obs[::2], space)


gym.register("Knapsack-v0", entry_point=Knapsack)
gym.register("BlindCartPole-v0", entry_point=blind_cartpole)
TASKS = {  # steps, episodes scored, and our model
    "Knapsack-v0": (40_960, 500, ["model.encoder_hidden_size_list=[64,64]"]),
    "BlindCartPole-v0": (30_720, 10, ["model=recurrent", "model.rnn_type=lstm"]),
}


def ours(env_id: str, seed: int) -> tuple[float, float]:
    steps, episodes, model = TASKS[env_id]
    overrides = ["env=gym", f"env.id=benchmarks.masks_and_memory:{env_id}", "env_manager=base"]
    overrides += [f"collector.env_num={ENVS}", f"collector.n_sample={ROLLOUT}", f"seed={seed}"]
    overrides += [f"learner.batch_size={BATCH}", f"learner.epoch_per_collect={EPOCHS}"]
    overrides += [f"learner.learning_rate={RATE}", f"max_env_step={steps}"]
    with tempfile.TemporaryDirectory() as folder:
        summary, _ = train(Path(folder), *overrides, *model, *LITTLE_EVALUATION)
        return score_run(Path(folder), episodes), summary["train_seconds"]


def theirs(env_id: str, seed: int, our_settings: bool = True) -> tuple[float, float]:
    steps, episodes, _ = TASKS[env_id]
    count = ENVS if our_settings else 1
    envs = VecNormalize(make_vec_env(lambda: gym.make(env_id), count, seed))
    env, state = gym.make(env_id), None
    options = {"n_steps": ROLLOUT // ENVS, "batch_size": BATCH, "n_epochs": EPOCHS, "seed": seed}
    options["learning_rate"] = lambda left: RATE * left
    options = options if our_settings else {"seed": seed}
    if masked := env_id == "Knapsack-v0":
        model = MaskablePPO("MlpPolicy", envs, **options)
    else:
        network = {"lstm_hidden_size": 64, "net_arch": [64]}
        model = RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs=network, **options)
    started = time.monotonic()
    model.learn(steps)
    seconds = time.monotonic() - started

    def policy(obs: np.ndarray, _: dict, first: bool) -> Any:
        nonlocal state
        masks = {"action_masks": env.unwrapped.action_masks()} if masked else {}
        action, state = model.predict(
            envs.normalize_obs(obs), state, np.array([first]), True, **masks
        )
        return action

    return score(env, policy, episodes), seconds


def rows(seeds: list[int]) -> Iterator[list[str]]:
    for env_id in TASKS:
        contestants = {"Paceline": ours, "sb3-contrib, our settings": theirs}
        if env_id == "Knapsack-v0":
            contestants["sb3-contrib, its defaults"] = functools.partial(theirs, our_settings=False)
        for name, run in contestants.items():
            returns, seconds = zip(*(run(env_id, seed) for seed in seeds), strict=True)
            each = ", ".join(f"{value:.3g}" for value in returns)
            yield [env_id, name, each, f"{statistics.median(seconds):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    torch.set_num_threads(1)
    print_table(
        ["Task", "Library", "Return by seed", "Median seconds"], rows(parser.parse_args().seeds)
    )


if __name__ == "__main__":
    main()
