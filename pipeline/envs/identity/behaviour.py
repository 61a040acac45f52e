"""What an env does in a few seeded steps, which shows what its attributes may not."""

import copy
import time

import gymnasium as gym
import numpy as np

from pipeline.envs.identity.attributes import Facts
from pipeline.spaces.layout import Layout

PREFIX = "episode "
_EPISODES = 6
_STEPS = 16
_SECONDS = 1  # a slow env plays fewer episodes
_MOST_SECONDS = 5  # and a very slow one none


def behaviour_of(env: gym.Env, layout: Layout) -> Facts:
    """Sums that are weighted by position, so that order matters and rounding does not."""
    facts: Facts = {}
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    start = time.monotonic()
    for episode in range(_EPISODES):
        observations = [_numbers(env.reset(seed=episode)[0], layout)]
        rewards: list[float] = []
        ended = bool(layout.masks)  # a random action might be forbidden
        while not ended and len(rewards) < _STEPS:
            if time.monotonic() > start + _MOST_SECONDS:
                return facts
            observation, reward, terminated, truncated, _ = env.step(actions.sample())
            observations.append(_numbers(observation, layout))
            rewards.append(np.asarray(reward, float).item())
            ended = terminated or truncated
        facts[f"{PREFIX}{episode} observations"] = _weighted_sum(np.concatenate(observations))
        facts[f"{PREFIX}{episode} rewards"] = _weighted_sum(np.array(rewards))
        facts[f"{PREFIX}{episode} length"] = len(rewards)
        if time.monotonic() > start + _SECONDS:
            break
    return facts


def _numbers(observation: object, layout: Layout) -> np.ndarray:
    fields = layout.read_fields(observation)
    return np.concatenate([np.ravel(fields[key]) for key in sorted(fields)], dtype=float)


def _weighted_sum(values: np.ndarray) -> float:
    return float(np.nan_to_num(values @ (2 + np.sin(np.arange(len(values))))))
