"""Gymnasium's v5 tasks in which a cart balances a pole."""

from typing import Any

import numpy as np

from pipeline.envs.mujoco.stock import StockTask, join


class InvertedPendulum(StockTask):
    def observe(self, sim: Any) -> np.ndarray:
        return join(sim.qpos, sim.qvel)

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        self.terms = {"reward_survive": np.where(self.terminated(sim), 0.0, 1.0)}
        return self.terms["reward_survive"]

    def terminated(self, sim: Any) -> np.ndarray:
        """Gymnasium also ends on a state that is not finite, which here is a failure."""
        return np.abs(sim.qpos[:, 1]) > 0.2


class InvertedDoublePendulum(StockTask):
    gaussian_reset_velocity = True

    def observe(self, sim: Any) -> np.ndarray:
        cart, angles, force = sim.qpos[:, :1], sim.qpos[:, 1:], sim.qfrc_constraint[:, :1]
        clipped = sim.qvel.clip(-10, 10), force.clip(-10, 10)
        return join(cart, np.sin(angles), np.cos(angles), *clipped)

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        x, _, height = sim.site_xpos[:, 0].T
        distance = 0.01 * x**2 + (height - 2) ** 2
        speed = 0.001 * sim.qvel[:, 1] ** 2 + 0.005 * sim.qvel[:, 2] ** 2
        bonus = self.options.healthy_reward * ~self.terminated(sim)
        self.terms = {"distance_penalty": -distance, "velocity_penalty": -speed}
        self.terms["reward_survive"] = bonus
        return bonus - distance - speed

    def terminated(self, sim: Any) -> np.ndarray:
        return sim.site_xpos[:, 0, 2] <= 1
