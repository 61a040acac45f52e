"""A quadruped trots at a commanded forward, sideways and turning speed. Copy this for your own."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

import pipeline
from pipeline.tasks.quadruped import robot

TROT = np.array([1, -1, -1, 1])  # diagonal pairs of feet swing together, and the pairs take turns
STAGES = 4  # of an episode, each with a command and a push; a longer episode repeats them
# The largest errors of the gyroscope, the direction of gravity, joint angles and joint speeds.
NOISE = [0.2, 0.05, 0.01, 1.5]


class Quadruped(pipeline.MujocoTask):
    xml_file = "assets/quadruped.xml"
    keyframe = "home"
    feet = ("FR", "FL", "RR", "RL")  # geoms: front right, front left, rear right, rear left
    timestep = 0.01
    frame_skip = 2
    action_scale = 0.5  # rad
    stiffness = 35.0  # N m / rad
    damping = 0.7  # N m s / rad

    max_command = (1.0, 0.6, 1.0)  # forward and sideways in m/s, and turning in rad/s
    stage_seconds = 5.0
    max_push = 0.5  # m/s, along each axis of the floor
    noise = 1.0  # multiplies NOISE
    gait_hz = 2.5
    swing_height = 0.08  # m
    reward_weights: Mapping[str, float] = {
        "velocity": 2.0,
        "turning": 1.0,
        "clearance": 1.0,
        "contacts": 0.5,
        "slip": -0.1,
        "height": -50.0,
        "tilt": -5.0,
        "bounce": -0.5,
        "wobble": -0.03,
        "pose": -0.1,
        "torque": -0.0002,
        "action_rate": -0.02,
    }

    def edit_model(self, spec: mujoco.MjSpec) -> None:
        robot.require_quadruped(spec, self.xml_file, self.feet, self.keyframe)
        robot.use_servos(spec, self.stiffness, self.damping)
        robot.put_on_floor(spec, self.feet)
        spec.option.timestep = self.timestep
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.contact_sensor_geoms = self.feet

    def setup(self, sim: Any) -> None:
        robot.require_standing(self.model, self.xml_file, self.feet, self.keyframe)
        self.trunk = self.model.jnt_bodyid[0]
        self.foot_ids = np.array([self.model.geom(name).id for name in self.feet])
        self.home = self.model.key(self.keyframe).qpos.copy()
        self.stage_steps = round(self.stage_seconds / self.dt)
        self.noise_range = np.repeat(NOISE, [3, 3, self.model.nu, self.model.nu])
        self.steps = np.zeros(sim.nsim, int)
        self.commands = np.zeros((sim.nsim, STAGES, 3))
        self.pushes = np.zeros((sim.nsim, STAGES, 2))
        self.last_action = np.zeros((sim.nsim, self.model.nu))
        self.last_feet = np.zeros((sim.nsim, 4, 3))
        self.total_error = np.zeros(sim.nsim)

    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        sim.qpos[row, 7:] += rng.uniform(-0.1, 0.1, self.model.nu)
        moves = rng.random((STAGES, 1)) > 0.1
        self.commands[row] = np.where(moves, rng.uniform(-1, 1, (STAGES, 3)) * self.max_command, 0)
        self.pushes[row] = rng.uniform(-self.max_push, self.max_push, (STAGES, 2))

        sim.expand("geom_friction")[row, self.foot_ids, 0] = rng.uniform(0.4, 1.2)
        mass = self.model.body_mass[self.trunk] * rng.uniform(0.8, 1.3)
        sim.expand("body_mass")[row, self.trunk] = mass
        stiffness, damping = rng.uniform(0.85, 1.15, 2) * [self.stiffness, self.damping]
        sim.expand("actuator_gainprm")[row, :, 0] = stiffness
        sim.expand("actuator_biasprm")[row, :, 1:3] = -stiffness, -damping

    def after_reset(self, sim: Any, rows: np.ndarray) -> None:
        self.steps[rows] = 0
        self.total_error[rows] = 0
        self.last_action[rows] = 0
        self.last_feet[rows] = sim.geom_xpos[rows][:, self.foot_ids]

    def act(self, sim: Any, action: np.ndarray) -> None:
        super().act(sim, action)
        pushed = self.steps % self.stage_steps == self.stage_steps // 2
        sim.qvel[pushed, :2] += self.of_this_stage(self.pushes)[pushed]

    def observe(self, sim: Any) -> dict[str, np.ndarray]:
        velocity, gravity = self.trunk_frame(sim)
        joints = sim.qpos[:, 7:] - self.home[7:]
        sensed = np.hstack([sim.qvel[:, 3:6], gravity, joints, sim.qvel[:, 6:]])
        noise = self.noise * self.noise_range * self.np_random.uniform(-1, 1, sensed.shape)
        known = np.hstack([self.last_action, self.of_this_stage(self.commands), self.clock()])
        hidden = [
            velocity,
            sim.qpos[:, 2],
            sim.geom_xpos[:, self.foot_ids, 2],
            self.contact_forces(sim)[:, :, 2],
            sim.expand("geom_friction")[:, self.foot_ids[0], 0],
            sim.expand("body_mass")[:, self.trunk],
        ]
        return {
            "actor": np.hstack([sensed + noise, known]),
            "critic": np.column_stack([sensed, known, *hidden]),
        }

    def reward(self, sim: Any, action: np.ndarray) -> dict[str, np.ndarray]:
        command = self.of_this_stage(self.commands)  # the one that the agent has acted on
        self.steps += 1
        velocity, gravity = self.trunk_frame(sim)
        error = squares(velocity[:, :2] - command[:, :2])
        self.total_error += np.sqrt(error)

        feet = sim.geom_xpos[:, self.foot_ids]
        clearance = feet[:, :, 2] - self.model.geom_size[self.foot_ids, 0]
        touching = self.contact_forces(sim)[:, :, 2] > 1
        sliding = np.where(touching[:, :, None], feet - self.last_feet, 0)[:, :, :2] / self.dt
        swing = (self.clock()[:, :1] * TROT).clip(min=0)

        terms = {
            "velocity": np.exp(-error / 0.25),
            "turning": np.exp(-np.square(sim.qvel[:, 5] - command[:, 2]) / 0.25),
            "clearance": np.exp(-squares(clearance - self.swing_height * swing) / 0.005),
            "contacts": (touching == (swing < 0.1)).mean(axis=1),
            "slip": squares(sliding.reshape(sim.nsim, -1)),
            "height": np.square(sim.qpos[:, 2] - self.home[2]),
            "tilt": squares(gravity[:, :2]),
            "bounce": np.square(velocity[:, 2]),
            "wobble": squares(sim.qvel[:, 3:5]),
            "pose": squares(sim.qpos[:, 7:] - self.home[7:]),
            "torque": squares(sim.actuator_force),
            "action_rate": squares(action - self.last_action),
        }
        self.last_feet = feet
        self.last_action[:] = action
        return terms

    def terminated(self, sim: Any) -> np.ndarray:
        """It has fallen: the trunk leans by 60 degrees, or has sunk to half its height."""
        return (sim.xmat[:, self.trunk, 8] < 0.5) | (sim.qpos[:, 2] < 0.5 * self.home[2])

    def info(self, sim: Any) -> dict[str, np.ndarray]:
        mean_error = self.total_error / self.steps
        is_success = ~self.terminated(sim) & (mean_error < 0.25)
        return {"is_success": is_success, "velocity_error": mean_error}

    def trunk_frame(self, sim: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the trunk's velocity and the direction of gravity, in the trunk's own axes."""
        rotation = sim.xmat[:, self.trunk].reshape(-1, 3, 3)
        return np.einsum("nij,ni->nj", rotation, sim.qvel[:, :3]), -rotation[:, 2]

    def clock(self) -> np.ndarray:
        """Return the sine and cosine of the gait's phase, or zeros where the robot is to stand."""
        phase = 2 * np.pi * self.gait_hz * self.dt * self.steps
        moves = self.of_this_stage(self.commands).any(axis=1, keepdims=True)
        return np.where(moves, np.column_stack([np.sin(phase), np.cos(phase)]), 0)

    def of_this_stage(self, values: np.ndarray) -> np.ndarray:
        return values[np.arange(len(values)), self.steps // self.stage_steps % STAGES]


def squares(values: np.ndarray) -> np.ndarray:
    """Return the sum of squares of each row."""
    return np.einsum("ij,ij->i", values, values)
