"""A saved agent at play, through public names only, so that any release can run this."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import yaml

import pipeline


def numbers(action):
    parts = [action[key] for key in sorted(action)] if isinstance(action, dict) else [action]
    return np.concatenate([np.ravel(part) for part in parts]).astype(float).tolist()


def first_steps(run_dir, checkpoint, count=5, make_env=None):
    """For each step of a seeded env: the agent's value, and then its action."""
    config = yaml.safe_load((Path(run_dir) / "config.yaml").read_text())["env"]
    agent = pipeline.load_agent(run_dir, checkpoint)
    env = make_env() if make_env else gym.make(config["id"], **config["kwargs"])
    obs, rows = env.reset(seed=0)[0], []
    for _ in range(count):
        value, action = agent.value(obs), agent.act(obs)
        rows.append([value, *numbers(action)])
        obs, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            obs = env.reset()[0]
            agent.reset()
    env.close()
    return rows
