"""An env that takes a secret, and a wrapper that is only a function."""

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

received = []  # the keywords of each env that this process has made


class Keyed(CartPoleEnv):
    def __init__(self, fail=False, **keywords):
        super().__init__()
        received.append(keywords)
        self.fail, self.keywords = fail, keywords

    def step(self, action):
        if self.fail and len(received) > 1:
            raise ConnectionError(f"the broker refused {self.keywords}")
        return super().step(action)


def unchanged(env):
    return env


class ConfigWriter:
    def start(self, run):
        (run.dir / "sent.txt").write_text(repr(run.config))

    def write(self, row):
        pass


gym.register("Keyed-v0", entry_point=Keyed, max_episode_steps=10)
