"""Tasks that change their model, keep odd state, or blow up. A puck falls, and is pushed up."""

import collections
import dataclasses
import enum
import itertools
import random
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

import pipeline


class Puck(pipeline.MujocoTask):
    xml_file = "puck.xml"
    frame_skip = 2

    def observe(self, sim):
        return np.hstack([sim.qpos[:, :1], sim.qvel[:, :1]])

    def reward(self, sim, action):
        return sim.qvel[:, 0].copy()

    def set_option(self, name, value):
        setattr(self.model.opt, name, value)


class HalvedInSetup(Puck):
    def setup(self, sim):
        self.model.opt.gravity[2] /= 2


class HalvedInConstructor(Puck):
    def __init__(self):
        super().__init__()
        self.model.opt.gravity[2] /= 2


class HalvedInAct(Puck):
    def act(self, sim, action):
        self.model.opt.gravity[2] = -9.81 / 2


class Curriculum(Puck):
    pull = 1.0

    def reset_state(self, sim, row, rng):
        self.model.opt.gravity[2] = -self.pull
        self.model.body("puck").mass = rng.uniform(1, 3)

    def terminated(self, sim):
        return sim.time > 0.03 * sim.body("puck").mass[:, 0]


class ReadsItsEdit(Curriculum):
    def reward(self, sim, action):
        return np.zeros(sim.nsim) + self.model.body_mass[1]


class ComparesItsEdit(Puck):
    def reset_state(self, sim, row, rng):
        self.model.geom_size[1, 0] = rng.uniform(0.1, 0.2)

    def reward(self, sim, action):
        return sim.qpos[:, 0] < self.model.geom_size[1, 0]


class SteersGravity(Puck):
    def act(self, sim, action):
        self.model.opt.gravity[2] = action[0, 0]


class OneGoalForAll(Puck):
    def reset_state(self, sim, row, rng):
        self.goal = rng.uniform()

    def reward(self, sim, action):
        return -abs(sim.qpos[:, 0] - self.goal)


class NewHills(Puck):
    def reset_state(self, sim, row, rng):
        self.model.hfield_data[:] = rng.uniform()


class Raised(Puck):
    """The ground is 1 m higher than in the file, and the puck larger."""

    frame_skip = 50

    def setup(self, sim):
        self.height = sim.qpos[:, 0]
        self.model.hfield_data[:] = 1

    def reset_state(self, sim, row, rng):
        sim.expand("geom_size")[row, 1, 0] = 0.3

    def reward(self, sim, action):
        return self.height.copy()


class ReplacesModel(Puck):
    def setup(self, sim):
        self.model = mujoco.MjModel.from_xml_path(self.xml_file)


class Sleepy(Puck):
    frame_skip = 8

    def setup(self, sim):
        self.model.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP.value
        self.model.opt.sleep_tolerance = 0.5

    def act(self, sim, action):
        sim.ctrl = action + self.np_random.normal(size=action.shape)

    def observe(self, sim):
        return np.hstack([sim.qpos, sim.tree_asleep])


class Phase(enum.Enum):
    UP = 1
    DOWN = -1


@dataclasses.dataclass(frozen=True, slots=True)
class Goal:
    height: float
    phase: Phase


Visit = collections.namedtuple("Visit", "height time")


class Hoarder(Puck):
    def setup(self, sim):
        self.goals = {"by row": [None] * sim.nsim, "drift": np.zeros((2, sim.nsim)).T}
        self.drift = self.goals["drift"][:, 1]
        self.visits = collections.defaultdict(list)
        self.recent = collections.deque(maxlen=3)
        self.sources = np.random.default_rng(5), random.Random(5)
        total = np.zeros(sim.nsim)
        self.accumulate = lambda values: np.add(total, values, out=total)

    def reset_state(self, sim, row, rng):
        self.goals["by row"][row] = Goal(rng.uniform(), list(Phase)[rng.integers(2)])

    def act(self, sim, action):
        sim.ctrl = action + self.sources[0].normal() + self.sources[1].random()
        self.drift += action[:, 0]
        self.speed = sim.qvel[:, 0]
        self.recent.append(action[:, 0].copy())
        for row in range(sim.nsim):
            self.visits[row].append(Visit(sim.qpos[row, 0], sim.time[row]))

    def reward(self, sim, action):
        goals = [goal.height * goal.phase.value for goal in self.goals["by row"]]
        visited = [sum(v.height for v in self.visits[row]) for row in range(sim.nsim)]
        own = self.goals["drift"][:, 1] + self.speed + sum(self.recent)
        return own + goals + visited + self.accumulate(action[:, 0])


class Counts(Puck):
    def setup(self, sim):
        self.ticks = (tick for tick in itertools.count())

    def reward(self, sim, action):
        return np.full(sim.nsim, next(self.ticks))


ELSEWHERE = {}


class KeepsStateElsewhere(Puck):
    def reset_state(self, sim, row, rng):
        ELSEWHERE[row] = rng.uniform()

    def observe(self, sim):
        return np.array([[ELSEWHERE[row]] for row in range(sim.nsim)])


def shake(data, action, how):
    """A strong push, and only that, goes wrong."""
    strong = action[..., 0] > 0.9
    if how == "control":
        data.ctrl[..., 0] = np.where(strong, np.nan, 0)
    else:
        data.qfrc_applied[..., 0] = strong * {"force": 1e15, "speed": 1e9}[how]


class Shaky(Puck):
    """At the file's pose, where MuJoCo puts it after a blow-up, it has won."""

    how = "force"

    def reset_state(self, sim, row, rng):
        sim.qpos[row, 0] = 1

    def act(self, sim, action):
        shake(sim, action, self.how)

    def terminated(self, sim):
        return sim.qpos[:, 0] < 0.1

    def info(self, sim):
        return {"is_success": self.terminated(sim)}


class ShakyEnv(MujocoEnv):
    metadata = {"render_modes": []}  # noqa: RUF012

    def __init__(self, how="force"):
        space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        super().__init__(str(Path(__file__).with_name("puck.xml")), 2, space)
        self.how = how

    def reset_model(self):
        self.data.qpos[0] = 1
        return np.array([1.0, 0.0])

    def step(self, action):
        shake(self.data, action, self.how)
        mujoco.mj_step(self.model, self.data, 2)
        height, speed = self.data.qpos[0], self.data.qvel[0]
        return np.array([height, speed]), speed, height < 0.1, False, {"is_success": height < 0.1}


def shaky_copies(num_envs, how="force", **ignored):
    return gym.vector.SyncVectorEnv([lambda: ShakyEnv(how)] * num_envs)


for kind in (Puck, *Puck.__subclasses__(), ReadsItsEdit):
    gym.register(f"{kind.__name__}-v0", f"{__name__}:{kind.__name__}", max_episode_steps=20)
gym.register("ShakyEnv-v0", ShakyEnv, vector_entry_point=shaky_copies, max_episode_steps=20)
