"""Gymnasium's v5 tasks in which a body moves forward, or stands up."""

from functools import reduce
from typing import Any

import numpy as np

from pipeline.envs.mujoco.stock import StockTask, join, squares


class Locomotion(StockTask):
    """Reward: forward speed, plus a bonus while healthy, less the costs."""

    hidden_positions = 1  # the first joint positions, which say how far it has come
    can_fall = True

    def setup(self, sim: Any) -> None:
        super().setup(sim)
        self.x, self.y = np.zeros((2, sim.nsim))

    def after_reset(self, sim: Any, rows: np.ndarray) -> None:
        self.x[rows], self.y[rows] = self.place(sim)[rows].T

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        place = self.place(sim)
        x_before = self.x
        y_before = self.y
        self.x = place[:, 0].copy()
        self.y = place[:, 1].copy()
        x_velocity = (self.x - x_before) / self.dt
        gains = {"reward_forward": self.options.forward_reward_weight * x_velocity}
        if self.can_fall:
            self._healthy = self.healthy(sim)
            gains["reward_survive"] = self.options.healthy_reward * self._healthy
        costs = self.costs(sim, action)
        self.terms = gains | {name: -cost for name, cost in costs.items()}
        self.terms |= {"x_position": sim.qpos[:, 0], "x_velocity": x_velocity}
        if self.hidden_positions == 2:
            self.terms["y_position"] = sim.qpos[:, 1]
            self.terms["y_velocity"] = (self.y - y_before) / self.dt
            self.terms["distance_from_origin"] = np.sqrt(squares(sim.qpos[:, :2]))
        return reduce(np.add, gains.values()) - reduce(np.add, costs.values())

    def terminated(self, sim: Any) -> np.ndarray:
        if self.can_fall and self.options.terminate_when_unhealthy:
            return ~self._healthy
        return super().terminated(sim)

    def observe(self, sim: Any) -> np.ndarray:
        return join(self.positions(sim), sim.qvel)

    def place(self, sim: Any) -> np.ndarray:
        """The x and y from which speed is measured."""
        return sim.qpos[:, :2]

    def positions(self, sim: Any) -> np.ndarray:
        hidden = self.options.exclude_current_positions_from_observation
        return sim.qpos[:, self.hidden_positions if hidden else 0 :]

    def costs(self, sim: Any, action: np.ndarray) -> dict[str, np.ndarray]:
        return {"reward_ctrl": self.options.ctrl_cost_weight * squares(action)}

    def healthy(self, sim: Any) -> np.ndarray:
        raise NotImplementedError


class HalfCheetah(Locomotion):
    gaussian_reset_velocity, can_fall = True, False


class Swimmer(Locomotion):
    hidden_positions, can_fall = 2, False


class Walker2d(Locomotion):
    def healthy(self, sim: Any) -> np.ndarray:
        upright = _inside(sim.qpos[:, 2], self.options.healthy_angle_range)
        return upright & _inside(sim.qpos[:, 1], self.options.healthy_z_range)

    def observe(self, sim: Any) -> np.ndarray:
        return join(self.positions(sim), sim.qvel.clip(-10, 10))

    def info(self, sim: Any) -> dict[str, Any]:
        return self.terms | {"z_distance_from_origin": sim.qpos[:, 1] - self.model.qpos0[1]}


class Hopper(Walker2d):
    def healthy(self, sim: Any) -> np.ndarray:
        state = join(sim.qpos[:, 2:], sim.qvel)
        return super().healthy(sim) & _inside(state, self.options.healthy_state_range).all(axis=1)


class Ant(Locomotion):
    gaussian_reset_velocity, hidden_positions = True, 2

    def place(self, sim: Any) -> np.ndarray:
        return self.body_position(sim, self.options.main_body)[:, :2]

    def healthy(self, sim: Any) -> np.ndarray:
        (low, high), height = self.options.healthy_z_range, sim.qpos[:, 2]
        finite = np.isfinite(join(sim.qpos, sim.qvel)).all(axis=1)
        return finite & (low <= height) & (height <= high)

    def costs(self, sim: Any, action: np.ndarray) -> dict[str, np.ndarray]:
        contact = self.options.contact_cost_weight * squares(self._clipped_forces(sim))
        return super().costs(sim, action) | {"reward_contact": contact}

    def observe(self, sim: Any) -> np.ndarray:
        if self.options.include_cfrc_ext_in_observation:
            return join(self.positions(sim), sim.qvel, self._clipped_forces(sim)[:, 1:])
        return super().observe(sim)

    def _clipped_forces(self, sim: Any) -> np.ndarray:
        return sim.cfrc_ext.clip(*self.options.contact_force_range)


class Humanoid(Locomotion):
    hidden_positions = 2

    def place(self, sim: Any) -> np.ndarray:
        mass = self.model.body_mass
        return np.stack([(mass * sim.xipos[..., i]).sum(axis=1) for i in (0, 1)], 1) / mass.sum()

    def healthy(self, sim: Any) -> np.ndarray:
        return _inside(sim.qpos[:, 2], self.options.healthy_z_range)

    def costs(self, sim: Any, action: np.ndarray) -> dict[str, np.ndarray]:
        contact = self.options.contact_cost_weight * squares(sim.cfrc_ext)
        contact = contact.clip(*self.options.contact_cost_range)
        return super().costs(sim, sim.ctrl) | {"reward_contact": contact}

    def observe(self, sim: Any) -> np.ndarray:
        first_rows = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}
        optional = [
            sim.bind(name)[:, first:]
            for name, first in first_rows.items()
            if getattr(self.options, f"include_{name}_in_observation")
        ]
        return join(self.positions(sim), sim.qvel, *optional)

    def info(self, sim: Any) -> dict[str, Any]:
        return self.terms | {"tendon_length": sim.ten_length, "tendon_velocity": sim.ten_velocity}


class HumanoidStandup(Humanoid):
    can_fall = False

    def reward(self, sim: Any, action: np.ndarray) -> np.ndarray:
        options, (x, y, z) = self.options, sim.qpos[:, :3].T
        rise = z / self.model.opt.timestep  # Gymnasium takes uph_cost_weight, and never uses it
        control = options.ctrl_cost_weight * squares(sim.ctrl)
        impact = options.impact_cost_weight * squares(sim.cfrc_ext)
        impact = impact.clip(*options.impact_cost_range)
        self.terms = {"reward_linup": rise, "reward_quadctrl": -control, "reward_impact": -impact}
        self.terms |= {"x_position": x, "y_position": y}
        self.terms["z_distance_from_origin"] = z - self.model.qpos0[2]
        return rise - control - impact + 1


def _inside(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])
