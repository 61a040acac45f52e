"""A sparse reaching task: Gymnasium's Reacher, paid only while its fingertip is on the target."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ENV_ID = "SparseReacher-v0"
_WITHIN = 0.02  # metres; the arm is 0.21 long


class SparseReacher(gym.Wrapper):
    def __init__(self) -> None:
        super().__init__(gym.make("Reacher-v5").unwrapped)
        place = spaces.Box(-1, 1, (2,), np.float64)
        arm = spaces.Box(-np.inf, np.inf, (6,), np.float64)
        self.observation_space = spaces.Dict(
            observation=arm, achieved_goal=place, desired_goal=place
        )

    def reset(self, *, seed=None, options=None):
        obs, info = self.env.reset(seed=seed, options=options)
        return _with_goals(obs), info

    def step(self, action):
        obs = _with_goals(self.env.step(action)[0])
        reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {}))
        return obs, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(np.linalg.norm(achieved_goal - desired_goal, axis=-1) < _WITHIN, 0.0, -1.0)


def _with_goals(obs: np.ndarray) -> dict[str, np.ndarray]:
    """Reacher observes its angles, the target, its speeds, and the fingertip less the target."""
    return {
        "observation": np.concatenate([obs[:4], obs[6:8]]),
        "achieved_goal": obs[4:6] + obs[8:10],
        "desired_goal": obs[4:6],
    }


gym.register(ENV_ID, f"{__name__}:SparseReacher", max_episode_steps=50)
