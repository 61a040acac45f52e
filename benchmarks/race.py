"""Plots return against wall time beside Stable-Baselines3, each at its own recipe, on HalfCheetah.

Stable-Baselines3 uses the RL Baselines3 Zoo's tuned settings for this task. Both curves show the
training episodes, and both runs get the same seconds. Needs a quiet machine.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from pipeline.artifacts.writers.jsonl import read_metrics

ZOO = {
    "n_steps": 512,
    "batch_size": 64,
    "n_epochs": 20,
    "gamma": 0.98,
    "gae_lambda": 0.92,
    "learning_rate": 2.0633e-05,
    "ent_coef": 0.000401762,
    "vf_coef": 0.58096,
    "clip_range": 0.1,
    "max_grad_norm": 0.8,
    "policy_kwargs": {
        "log_std_init": -2,
        "ortho_init": False,
        "activation_fn": torch.nn.ReLU,
        "net_arch": [256, 256],
    },
}


def ours(seconds: float) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        overrides = "env=halfcheetah", "evaluator.every_env_steps=null", f"hydra.run.dir='{folder}'"
        with subprocess.Popen([sys.executable, "-m", "entry.onpolicy", *overrides]) as run:
            time.sleep(seconds)
            run.send_signal(signal.SIGINT)
        rows = [row for row in read_metrics(Path(folder)) if "train_return" in row]
    return np.array([(row["wall_seconds"], row["train_return"]) for row in rows])


def theirs(seconds: float, **settings: object) -> np.ndarray:
    started = time.monotonic()
    monitored = make_vec_env("HalfCheetah-v5", seed=0)
    model = PPO("MlpPolicy", VecNormalize(monitored), seed=0, **settings)
    model.learn(10**9, callback=lambda *_: time.monotonic() - started < seconds)
    monitor = monitored.envs[0]
    return np.array([monitor.get_episode_times(), monitor.get_episode_rewards()]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--out", type=Path, default=Path("docs/images/race.png"))
    options = parser.parse_args()
    curves = {"Paceline": ours(options.seconds)}
    curves["Stable-Baselines3, Zoo settings"] = theirs(options.seconds, **ZOO)
    torch.set_num_threads(1)  # faster for its default 64-unit layers
    curves["Stable-Baselines3, defaults"] = theirs(options.seconds)
    figure = Figure(figsize=(7, 4), dpi=110, layout="tight")
    axes = figure.add_subplot(xlabel="wall seconds", ylabel="training return")
    for name, curve in curves.items():
        axes.plot(*curve.T, label=name)
        print(f"{name}: {curve[-1, 1]:.0f} after {curve[-1, 0]:.0f} s")
    axes.set(title="HalfCheetah-v5, PPO, seed 0", xlim=(0, options.seconds))
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(options.out)


if __name__ == "__main__":
    main()
