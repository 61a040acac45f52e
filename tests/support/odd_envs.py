"""Envs that do something a little outside the usual. Use as `tests.support.odd_envs:Name-v0`."""

import fcntl
import os
import random
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv


def registered(cls):
    def vector(num_envs, mode="NextStep", **kwargs):
        return SyncVectorEnv([lambda: cls(**kwargs)] * num_envs, autoreset_mode=AutoresetMode(mode))

    gym.register(f"{cls.__name__}-v0", entry_point=cls)
    gym.register(f"Vector{cls.__name__}-v0", vector_entry_point=vector)
    return cls


@registered
class Quiz(gym.Env):
    """Four questions, each showing its answer, for a reward of 1 each."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2)
    life = 0  # steps in all episodes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked, self.right, self.answer = 0, 0, self.ask()
        return self.observe(), self.info()

    def step(self, action):
        reward = self.pay(action)
        self.life, self.asked, self.right = (
            self.life + 1,
            self.asked + 1,
            self.right + (reward == 1),
        )
        self.answer = self.ask()
        return self.observe(), reward, self.asked == 4, False, self.info()

    def ask(self):
        return int(self.np_random.integers(2))

    def observe(self):
        return np.float32([self.answer, 1 - self.answer])

    def pay(self, action):
        return float(action == self.answer)

    def info(self):
        return {}


@registered
class Graded(Quiz):
    """Reports success only when it has some."""

    def info(self):
        info = {"asked": self.asked, "fee": 0.5, "note": "hi"}
        return info | ({"is_success": True} if self.right == 4 else {})


@registered
class Cheatable(Quiz):
    """The mask in `info` forbids a third answer that pays 5, and the wrong one."""

    action_space = spaces.Discrete(3)

    def __init__(self, mask=None):
        self.mask = mask

    def pay(self, action):
        return 5.0 if action == 2 else super().pay(action)

    def info(self):
        return {"action_mask": np.array(self.mask or np.eye(3, dtype=np.int8)[self.answer])}


@registered
class GlobalDice(Quiz):
    def observe(self):
        return super().observe() + np.float32([np.random.normal(), random.random()])


@registered
class Playlist(Quiz):
    """A seed takes it back to its first track."""

    def reset(self, *, seed=None, options=None):
        self.track = 0 if seed is not None else self.track + 1
        return super().reset(seed=seed)

    def info(self):
        return {"track": self.track}


@registered
class Licensed(Quiz):
    """Only one can exist."""

    def __init__(self):
        self.licence = Path("licence").open("w")  # noqa: SIM115
        fcntl.flock(self.licence, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def close(self):
        self.licence.close()


@registered
class Mishap(Quiz):
    """Has one, at step `at` of its life."""

    def __init__(self, kind, at=3):
        self.kind, self.at = kind, at
        if kind == "server":
            server = subprocess.Popen(["sleep", "600"])
            Path(f"server_{server.pid}").touch()

    def now(self, kind):
        return self.kind == kind and self.life == self.at

    def observe(self):
        return super().observe() + np.float32([0, -3e7 * self.now("glitch")])

    def pay(self, action):
        if self.now("exit"):
            sys.exit()
        if self.kind == "tensor":
            import torch

            return torch.ones(1, requires_grad=True) * super().pay(action)
        return (
            {"huge": 1e39, "jackpot": 1e8}[self.kind]
            if self.now("huge") or self.now("jackpot")
            else super().pay(action)
        )

    def info(self):
        return {"threads": int(os.environ.get("MKL_NUM_THREADS", 0))}

    def close(self):
        if self.kind == "close":
            raise OSError("the port is stuck")


@registered
class Fragile(Quiz):
    """As an evaluation env, with `fragile`, it fails while there is a file named `storm`."""

    def __init__(self, fragile=None):
        self.fragile = fragile

    def observe(self):
        if self.fragile == "dies" and Path("storm").exists():
            os._exit(1)
        return super().observe() * (np.nan if self.fragile and Path("storm").exists() else 1)


@registered
class Briefed(Quiz):
    observation_space = spaces.Dict(view=Quiz.observation_space, mission=spaces.Text(9))

    def __init__(self, extra=True):
        self.extra = {"extra": 1} if extra else {}

    def observe(self):
        return {"view": super().observe(), "mission": "answer"} | self.extra


class CountsAnswers(gym.Wrapper):
    counter_names = ("answers",)

    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, info | {"counters": {"answers": 1}}


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 100


gym.register("Inner-v0", entry_point=lambda: CountsAnswers(gym.make("Quiz-v0")))


@registered
class FromFile(Quiz):
    def __init__(self, data):
        self.life = int(Path(data).read_text())
