"""Envs whose masks come and go. Each pays 1 for a step, and -100 for a forbidden action."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tests.support.flagging_envs import register


@register
class Gate(gym.Env):
    """Six steps, shown as numbers. Only action 1 is allowed at some, once `after` have passed."""

    observation_space = spaces.Box(0, 6, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, after=0):
        self.after, self.life = after, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.shut = 0, False
        return np.zeros(1, np.float32), self.info()

    def step(self, action):
        reward = -100.0 if self.shut and not self.is_allowed(action) else 1.0
        self.steps += 1
        self.life += 1
        self.shut = self.life > self.after and self.np_random.random() < 0.5
        return np.float32([self.steps]), reward, False, self.steps == 6, self.info()

    def is_allowed(self, action):
        return action == 1

    def mask(self):
        return np.array([False, True, False]) if self.shut else None

    def info(self):
        return {}


@register
class GateByMethod(Gate):
    def action_masks(self):
        return self.mask()


@register
class GateInInfo(Gate):
    def info(self):
        return {"action_mask": self.mask()} if self.shut else {}


@register
class GateAtResetOnly(Gate):
    def info(self):
        return {} if self.steps else {"action_mask": np.ones(3, bool)}


@register
class TwoGates(Gate):
    """The first part always has a mask, and the second at times."""

    action_space = spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3))

    def is_allowed(self, action):
        return action["a"] == 0 and action["b"] == 1

    def info(self):
        late = {"b": self.mask()} if self.shut else {}
        return {"action_mask": {"a": np.array([True, False])} | late}


@register
class DependentGate(Gate):
    """At times, `b` must be one more than `a`."""

    action_space = TwoGates.action_space

    def is_allowed(self, action):
        return action["b"] == action["a"] + 1

    def action_masks(self):
        return {"a": None, "b": np.eye(2, 3, 1) if self.shut else None}
