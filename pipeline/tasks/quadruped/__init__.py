"""`env=quadruped`: a four-legged robot that follows velocity commands."""

import gymnasium as gym

gym.register("Quadruped-v0", f"{__name__}.task:Quadruped", max_episode_steps=1000)
