"""Gymnasium's five v5 locomotion tasks, restated over a whole batch of simulations.

Each task reads its options under the names that Gymnasium's constructor gives them.
Sums keep Gymnasium's order and precision, so that the two agree to the last digits.
"""

from abc import ABC, abstractmethod
from types import SimpleNamespace

import mujoco
import numpy as np
from mujoco.batch import Batch


class Locomotion(ABC):
    """Reward: forward speed, plus a bonus while healthy, less the costs."""

    gaussian_reset_velocity = False

    def __init__(self, batch: Batch, options: SimpleNamespace) -> None:
        self.batch, self.options = batch, options
        self.qpos, self.qvel, self.ctrl = map(batch.bind, ("qpos", "qvel", "ctrl"))

    def reset_noise(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """What one simulation adds to its first positions and velocities."""
        scale, model = self.options.reset_noise_scale, self.batch.model
        position = rng.uniform(-scale, scale, model.nq)
        if self.gaussian_reset_velocity:
            return position, scale * rng.standard_normal(model.nv)
        return position, rng.uniform(-scale, scale, model.nv)

    def after_step(self, ids: np.ndarray) -> None:  # noqa: B027 - most tasks need nothing
        """Compute what stepping simulations `ids` left undone."""

    def after_reset(self, ids: np.ndarray) -> None:  # noqa: B027
        """Forget the last episode of simulations `ids`."""

    def x_position(self) -> np.ndarray:
        return self.qpos[:, 0].copy()

    def outcome(self, speed: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward and whether the episode terminated, for each simulation."""
        options, healthy = self.options, self.healthy()
        gain = options.forward_reward_weight * speed + options.healthy_reward * healthy
        return gain - self.cost(action), ~healthy & bool(options.terminate_when_unhealthy)

    def cost(self, action: np.ndarray) -> np.ndarray:
        return self.options.ctrl_cost_weight * np.square(action).sum(axis=1)

    def positions(self, hidden: int) -> np.ndarray:
        """Joint positions, without the `hidden` first ones that say how far it has come."""
        return self.qpos[:, hidden * self.options.exclude_current_positions_from_observation :]

    @abstractmethod
    def healthy(self) -> np.ndarray: ...

    @abstractmethod
    def observe(self) -> np.ndarray: ...


class HalfCheetah(Locomotion):
    gaussian_reset_velocity = True

    def outcome(self, speed: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.options.forward_reward_weight * speed - self.cost(action), ~self.healthy()

    def healthy(self) -> np.ndarray:
        return np.ones(len(self.qpos), bool)

    def observe(self) -> np.ndarray:
        return _join(self.positions(1), self.qvel)


class Walker2d(Locomotion):
    def healthy(self) -> np.ndarray:
        upright = _inside(self.qpos[:, 2], self.options.healthy_angle_range)
        return upright & _inside(self.qpos[:, 1], self.options.healthy_z_range)

    def observe(self) -> np.ndarray:
        return _join(self.positions(1), self.qvel.clip(-10, 10))


class Hopper(Walker2d):
    def healthy(self) -> np.ndarray:
        state = _join(self.qpos[:, 2:], self.qvel)
        return super().healthy() & _inside(state, self.options.healthy_state_range).all(axis=1)


class _WithContactForces(Locomotion):
    """A task that observes and pays for the external forces on its bodies.

    Gymnasium fills `cfrc_ext` by calling `mj_rnePostConstraint` after each step. `Batch`
    does not, and a sensor would measure at another Runge-Kutta stage, so we make that call.
    """

    def __init__(self, batch: Batch, options: SimpleNamespace) -> None:
        super().__init__(batch, options)
        self.forces = np.zeros((batch.nsim, batch.model.nbody, 6))
        self._contact_count = batch.bind("ncon")
        self._scratch = mujoco.MjData(batch.model)

    def after_step(self, ids: np.ndarray) -> None:
        batch, scratch = self.batch, self._scratch
        self.forces[ids] = 0
        if not batch.model.neq:  # then only contacts exert external forces
            ids = ids[self._contact_count[ids] > 0]
        for i in ids.tolist():
            batch.get_data(i, scratch)
            mujoco.mj_rnePostConstraint(batch.model, scratch)
            self.forces[i] = scratch.cfrc_ext

    def after_reset(self, ids: np.ndarray) -> None:
        self.forces[ids] = 0


class Ant(_WithContactForces):
    gaussian_reset_velocity = True

    def __init__(self, batch: Batch, options: SimpleNamespace) -> None:
        super().__init__(batch, options)
        self._torso = batch.bind("xpos")[:, batch.model.body(options.main_body).id]

    def x_position(self) -> np.ndarray:
        return self._torso[:, 0].copy()

    def healthy(self) -> np.ndarray:
        low, high = self.options.healthy_z_range
        finite = np.isfinite(_join(self.qpos, self.qvel)).all(axis=1)
        return finite & (low <= self.qpos[:, 2]) & (self.qpos[:, 2] <= high)

    def cost(self, action: np.ndarray) -> np.ndarray:
        contact = np.square(self._clipped_forces()).sum(axis=(1, 2))
        return super().cost(action) + self.options.contact_cost_weight * contact

    def observe(self) -> np.ndarray:
        forces = [self._clipped_forces()[:, 1:]] * self.options.include_cfrc_ext_in_observation
        return _join(self.positions(2), self.qvel, *forces)

    def _clipped_forces(self) -> np.ndarray:
        return self.forces.clip(*self.options.contact_force_range)


class Humanoid(_WithContactForces):
    def __init__(self, batch: Batch, options: SimpleNamespace) -> None:
        super().__init__(batch, options)
        self._body_centres = batch.bind("xipos")
        optional = [
            (options.include_cinert_in_observation, batch.bind("cinert")[:, 1:]),
            (options.include_cvel_in_observation, batch.bind("cvel")[:, 1:]),
            (options.include_qfrc_actuator_in_observation, batch.bind("qfrc_actuator")[:, 6:]),
            (options.include_cfrc_ext_in_observation, self.forces[:, 1:]),
        ]
        self._observed = [view for included, view in optional if included]

    def x_position(self) -> np.ndarray:
        mass = self.batch.model.body_mass
        return (mass * self._body_centres[:, :, 0]).sum(axis=1) / mass.sum()

    def healthy(self) -> np.ndarray:
        return _inside(self.qpos[:, 2], self.options.healthy_z_range)

    def cost(self, action: np.ndarray) -> np.ndarray:
        contact = self.options.contact_cost_weight * np.square(self.forces).sum(axis=(1, 2))
        control = super().cost(action.astype(np.float64))
        return control + contact.clip(*self.options.contact_cost_range)

    def observe(self) -> np.ndarray:
        return _join(self.positions(2), self.qvel, *self._observed)


TASKS: dict[str, type[Locomotion]] = {  # by the entry point of the env that each one equals
    "gymnasium.envs.mujoco.ant_v5:AntEnv": Ant,
    "gymnasium.envs.mujoco.half_cheetah_v5:HalfCheetahEnv": HalfCheetah,
    "gymnasium.envs.mujoco.hopper_v5:HopperEnv": Hopper,
    "gymnasium.envs.mujoco.humanoid_v5:HumanoidEnv": Humanoid,
    "gymnasium.envs.mujoco.walker2d_v5:Walker2dEnv": Walker2d,
}


def _inside(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


def _join(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
