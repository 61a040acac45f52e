"""Small envs whose right answers can be worked by hand. Use as `tests.support.envs:Name-v0`."""

import copy
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation


def registered(cls):
    gym.register(f"{cls.__name__}-v0", entry_point=f"{__name__}:{cls.__name__}")
    return cls


def box(size=1):
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


@registered
class Counter(gym.Env):
    """Observes 0, 1, ... `length`, for a reward of 1 a step. It reuses one array."""

    observation_space = box()
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated", offset=0.0, stride=1):
        self.length, self.ending, self.offset, self.stride = length, ending, offset, stride
        self.array = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        end = self.count == self.length
        ends = (end and self.ending != other for other in ("truncated", "terminated"))
        return self.observe(), 1.0, *ends, {}

    def observe(self):
        self.array[0] = self.count * self.stride + self.offset
        return self.array


@registered
class Uneven(Counter):
    """Copies made in one process take turns at episodes of 1 step and of 10."""

    made = 0

    def __init__(self):
        super().__init__(length=(1, 10)[Uneven.made % 2])
        Uneven.made += 1


@registered
class Lottery(Counter):
    """One step, for a standard normal reward that the seed decides."""

    def step(self, action):
        return self.observe(), self.np_random.normal(), True, False, {}


@registered
class Drift(gym.Env):
    """A random walk that drifts, with episodes of random length and both kinds of ending."""

    observation_space = box(3)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, centre=0.0, deterministic=True, pause=0.0):
        self.centre, self.deterministic, self.pause = centre, deterministic, pause

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.deterministic else None)
        self.position, self.left = self.np_random.normal(size=3), self.np_random.integers(5, 30)
        return (self.position + self.centre).astype(np.float32), {}

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        self.position[:2] += 0.3 * action
        self.position += self.np_random.normal(0.1, 0.1, 3)
        self.left -= 1
        reward, far = -float(np.abs(self.position[:2]).sum()), bool(self.position[2] > 2.5)
        return (self.position + self.centre).astype(np.float32), reward, far, self.left == 0, {}


@registered
class Levels(Drift):
    """Its level moves where an episode begins, and how it drifts."""

    level = 0.0

    def raise_level(self, amounts):
        self.level += float(amounts.sum())
        return self.level

    def reset(self, *, seed=None, options=None):
        self.centre = self.level
        return super().reset(seed=seed)

    def step(self, action):
        if Path("crash").exists():
            Path("crash").unlink()
            raise RuntimeError("crashed")
        self.position[0] += 0.01 * self.level
        return super().step(action)


@registered
class Faulty(Counter):
    """Fails in one way, at one place. Given a file `once`, only the first copy there does."""

    def __init__(self, how, where="step", at=2, once=None):
        super().__init__(length=5)
        self.how, self.where, self.at, self.once = how, where, at, once
        self.steps = 0
        self.fail("construction")

    def reset(self, *, seed=None, options=None):
        self.fail("reset")
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        how = self.fail("step") if self.steps == self.at else None
        observation = np.array([np.nan]) if how == "observation" else observation
        observation = np.zeros(2) if how == "shape" else observation
        return observation, np.inf if how == "reward" else reward, *rest

    def fail(self, where):
        if where != self.where:
            return None
        if self.once:
            try:
                Path(self.once).touch(exist_ok=False)
            except FileExistsError:
                return None
        if self.how == "raise":
            raise ValueError("the env's own words")
        if self.how == "exit":
            os._exit(7)
        if self.how == "hang":
            time.sleep(600)
        return self.how


@registered
class Reader(Counter):
    def __init__(self, data):
        super().__init__()
        self.provenance = lambda: {"text": Path(data).read_text()}


@registered
class NumpyKeys(Counter):
    """Its keys come from an array, and it has no mask for its terminal state."""

    observation_space = spaces.Dict({np.str_("count"): box()})

    def observe(self):
        return {"count": super().observe()}

    def action_masks(self):
        return np.ones((3, 2))[self.count]


@registered
class OldStyle(Counter):
    def step(self, action):
        return self.observe(), 1.0, False, {}


@registered
class Spaces(gym.Env):
    """Any spaces, with random observations. It insists on valid actions."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        ended = bool(self.np_random.random() < 0.2)
        return self.observation_space.sample(), self.np_random.normal(), ended, False, {}


@registered
class OneValid(gym.Env):
    """One valid action at a time, masked by key or by method. At step `none_at`, not even one."""

    def __init__(self, size=2000, method=False, none_at=None, valid=1, deterministic=True):
        self.deterministic = deterministic
        self.action_space, self.none_at, self.valid = spaces.Discrete(size), none_at, valid
        masked = spaces.Dict(count=box(), action_mask=spaces.MultiBinary(size))
        self.observation_space = box() if method else masked
        if method:
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.deterministic else None)
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        assert self.mask[action], "a masked action"
        self.count += 1
        return self.observe(), float(action % 2), False, self.count == 3, {}

    def observe(self):
        self.mask = np.zeros(self.action_space.n, np.int8)
        self.mask[self.np_random.choice(len(self.mask), self.valid)] = self.count != self.none_at
        count = np.array([self.count + self.np_random.random()], np.float32)
        return (
            count if hasattr(self, "action_masks") else {"count": count, "action_mask": self.mask}
        )


@registered
class Cue(gym.Env):
    """Shows a bit once, and pays 1 for repeating it five steps later."""

    observation_space = box(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.count = int(self.np_random.integers(2)), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        self.count += 1
        ended = self.count == 6
        observation = np.array([0, self.count == 5], np.float32)
        return observation, float(ended and action == self.cue), ended, False, {}


@registered
class Courier(gym.Env):
    """Needs memory, a mask and a hybrid action at once.

    It shows a side once. Three steps later, it pays up to 1 for going to that side by the right
    distance. Only the mask tells which of each side's two doors is open.
    """

    masks = spaces.Dict(door=spaces.MultiBinary(4), distance=spaces.MultiBinary((4, 2)))
    observation_space = spaces.Dict(sign=spaces.Discrete(4, start=-1), action_mask=masks)
    action_space = spaces.Dict(door=spaces.Discrete(4), distance=spaces.Box(0, 10, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.count = int(self.np_random.integers(2)), 0
        return self.observe(2 * self.side - 1), {}

    def step(self, action):
        assert self.doors[action["door"]], "a closed door"
        self.count += 1
        ended, side = self.count == 4, action["door"] // 2
        miss = abs(action["distance"][side] - (2, 8)[side])
        reward = float(ended and side == self.side) * max(0.0, 1 - float(miss) / 5)
        return self.observe(2 if self.count == 3 else 0), reward, ended, False, {}

    def observe(self, sign):
        self.doors = np.eye(2, dtype=np.int8)[self.np_random.integers(2, size=2)].ravel()
        uses = np.eye(2, dtype=np.int8).repeat(2, axis=0)
        return {"sign": sign, "action_mask": {"door": self.doors, "distance": uses}}


@registered
class BrightSide(gym.Env):
    """An image with one bright half. It pays 1 for naming that half."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(12, 12, 3), axis=1):
        self.observation_space, self.axis = spaces.Box(0, 255, tuple(shape), np.uint8), axis

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.image = self.np_random.integers(60, size=self.observation_space.shape, dtype=np.uint8)
        np.array_split(self.image, 2, self.axis)[self.side][:] += 150
        return self.image, {}

    def step(self, action):
        return self.image, float(action == self.side), True, False, {}


@registered
class Pairs(gym.Env):
    """Pays 1 for the operator shown, on the last column that is valid for it."""

    masks = spaces.Dict(column=spaces.MultiBinary((2, 3)))
    observation_space = spaces.Dict(operator=spaces.Discrete(2), action_mask=masks)
    action_space = spaces.Dict([("operator", spaces.Discrete(2)), ("column", spaces.Discrete(3))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.operator = int(self.np_random.integers(2))
        self.columns = np.array([[1, 1, 0], [1, 0, 1]], np.int8)
        return {"operator": self.operator, "action_mask": {"column": self.columns}}, {}

    def step(self, action):
        assert self.columns[action["operator"], action["column"]], "a masked column"
        right = (action["operator"], action["column"]) == (self.operator, self.operator + 1)
        return self.reset()[0], float(right), True, False, {}


@registered
class Film(gym.Env):
    """Stacks of three random frames. `log` maps each stack to what followed it."""

    observation_space = spaces.Box(0, 255, (3, 4, 4), np.uint8)
    action_space = spaces.Discrete(3)
    log = {}  # noqa: RUF012

    def __init__(self, shuffled=False):
        self.shuffled = shuffled

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stack = self.np_random.integers(256, size=(3, 4, 4), dtype=np.uint8)
        return self.stack, {}

    def step(self, action):
        before, rng = self.stack, self.np_random
        frame = rng.integers(256, size=(1, 4, 4), dtype=np.uint8)
        self.stack = np.concatenate([frame, before[1:]] if self.shuffled else [before[1:], frame])
        reward, (terminated, truncated) = float(rng.integers(1, 99)), rng.random(2) < 0.15
        self.log[before.tobytes()] = action, reward, terminated, self.stack
        return self.stack, reward, terminated, truncated, {}


def vector_of(single, num_envs, mode="NextStep", **kwargs):
    def make():  # Gymnasium's own vector env would lose a final observation in a reused array
        return TransformObservation(globals()[single](**kwargs), copy.deepcopy, None)

    makers = [make] * num_envs
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))


for name in ("Counter", "Drift", "Film", "Levels", "OneValid"):
    gym.register(f"Vector{name}-v0", vector_entry_point=vector_of, kwargs={"single": name})
