"""Gymnasium's v5 tasks in which an arm reaches or pushes."""

from typing import Any

import numpy as np

from pipeline.envs.mujoco.stock import StockTask, join, squares


class Reacher(StockTask):
    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        sim.qpos[row] += rng.uniform(-0.1, 0.1, self.model.nq)
        while np.linalg.norm(goal := rng.uniform(-0.2, 0.2, 2)) >= 0.2:
            pass
        sim.qpos[row, -2:] = goal
        sim.qvel[row, :-2] = rng.uniform(-0.005, 0.005, self.model.nv)[:-2]

    def observe(self, sim: Any) -> np.ndarray:
        angles, goal, speeds = sim.qpos[:, :2], sim.qpos[:, 2:], sim.qvel[:, :2]
        return join(np.cos(angles), np.sin(angles), goal, speeds, self._gap(sim)[:, :2])

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        distance = -np.sqrt(squares(self._gap(sim))) * self.options.reward_dist_weight
        control = -squares(action) * self.options.reward_control_weight
        self.terms = {"reward_dist": distance, "reward_ctrl": control}
        return distance + control

    def _gap(self, sim: Any) -> np.ndarray:
        return self.body_position(sim, "fingertip") - self.body_position(sim, "target")


class Pusher(StockTask):
    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        while np.linalg.norm(cylinder := rng.uniform([-0.3, -0.2], [0, 0.2])) <= 0.17:
            pass
        sim.qpos[row, -4:] = *cylinder, 0, 0
        sim.qvel[row, :-4] = rng.uniform(-0.005, 0.005, self.model.nv)[:-4]

    def observe(self, sim: Any) -> np.ndarray:
        return join(sim.qpos[:, :7], sim.qvel[:, :7], *self._places(sim))

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        options, (hand, cylinder, goal) = self.options, self._places(sim)
        near = -np.sqrt(squares(cylinder - hand)) * options.reward_near_weight
        distance = -np.sqrt(squares(cylinder - goal)) * options.reward_dist_weight
        control = -squares(action) * options.reward_control_weight
        self.terms = {"reward_dist": distance, "reward_ctrl": control, "reward_near": near}
        return distance + control + near

    def _places(self, sim: Any) -> list[np.ndarray]:
        return [self.body_position(sim, name) for name in ("tips_arm", "object", "goal")]
