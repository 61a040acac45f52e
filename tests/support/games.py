"""Small PettingZoo envs whose rewards can be worked by hand. `env.kwargs.game` picks one."""

import os

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

NUMBER = spaces.Box(-100, 100, (1,))
CHOICE = spaces.Discrete(2)


def number(value):
    return np.array([value], np.float32)


class Scripted(AECEnv):
    """Five moves, by a, b, b, a, b. An observation is the number of moves so far."""

    metadata = {"name": "scripted"}  # noqa: RUF012
    possible_agents = ("a", "b")
    MOVERS = "abbab"
    REWARDS = ((1, 0), (2, -1), (4, -2), (8, -4), (16, -8))  # for a and b, after each move

    def __init__(self, truncates=False, drops_agents=False):
        self.truncates = truncates
        self.drops_agents = drops_agents  # at the end, without a last turn

    def observation_space(self, agent):
        return NUMBER

    def action_space(self, agent):
        return CHOICE

    def observe(self, agent):
        return number(self.moves)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.moves = 0
        self.agent_selection = "a"
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {name: {} for name in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] = 0
        self.rewards = dict(zip("ab", self.REWARDS[self.moves], strict=True))
        self._accumulate_rewards()
        self.moves += 1
        if self.moves < len(self.MOVERS):
            self.agent_selection = self.MOVERS[self.moves]
        else:
            ended = self.truncations if self.truncates else self.terminations
            ended.update(a=True, b=True)
            if self.drops_agents:
                self.agents = []


class Shifts(ParallelEnv):
    """Four steps. `early` dies after two, `late` joins after one, and the rest is truncated.

    Everybody observes the time, and is paid it. The state is ten times the time.
    """

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents = ("early", "late", "steady")

    def __init__(self, fault=None):
        self.fault = fault

    def observation_space(self, agent):
        return NUMBER

    def action_space(self, agent):
        return CHOICE

    def state(self):
        assert self.agents or self.fault != "stateless"
        return number(10 * self.time)

    def reset(self, seed=None, options=None):
        self.time = 0
        self.agents = ["early", "steady"]
        return dict.fromkeys(self.agents, number(0)), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.time += 1
        seen = [*self.agents, "late"] if self.time == 1 else self.agents
        terminated = {name: name == "early" and self.time == 2 for name in seen}
        truncated = dict.fromkeys(seen, self.time == 4)
        self.agents = [name for name in seen if not (terminated[name] or truncated[name])]
        obs = dict.fromkeys(seen, number(self.time))
        if self.fault in ("value", "shape") and self.time == 2:
            obs["late"] = number(np.nan) if self.fault == "value" else np.zeros(2)
        return obs, dict.fromkeys(actions, self.time), terminated, truncated, {}


class Roles(ParallelEnv):
    """Each agent earns 1 for its own number plus a coin that all see. `odd` has other spaces.

    A mask in `info` forbids the last action, which would raise.
    """

    metadata = {"name": "roles", "render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    possible_agents = ("twin_0", "twin_1", "odd")

    def __init__(self, render_mode=None, length=5, crash_file=None):
        self.render_mode = render_mode
        self.length = length
        self.crash_file = crash_file
        self.pay = 1.0

    def set_pay(self, pay):
        self.pay = pay
        return pay

    def observation_space(self, agent):
        return spaces.Discrete(2, start=5) if agent == "odd" else NUMBER

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "odd" else 3)

    def render(self):
        return np.full((16, 16, 3), 40 * self.time, np.uint8)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.time = 0
        self.agents = list(self.possible_agents)
        return self._observe()

    def step(self, actions):
        if self.crash_file and os.path.exists(self.crash_file) and self.time == 2:  # noqa: PTH110
            os.remove(self.crash_file)  # noqa: PTH107
            os._exit(1)
        assert all(actions[name] < self.action_space(name).n - 1 for name in self.agents)
        rewards = {
            name: self.pay * (actions[name] == (index + self.coin) % 2)
            for index, name in enumerate(self.agents)
        }
        self.time += 1
        obs, infos = self._observe()
        truncated = dict.fromkeys(self.agents, self.time == self.length)
        if self.time == self.length:
            self.agents = []
        return obs, rewards, dict.fromkeys(truncated, False), truncated, infos

    def _observe(self):
        self.coin = int(self.rng.integers(2))
        obs = {"twin_0": number(self.coin), "twin_1": number(self.coin), "odd": 5 + self.coin}
        infos = {}
        for index, name in enumerate(self.agents):
            count = self.action_space(name).n
            infos[name] = {"action_mask": np.arange(count) < count - 1, "index": index}
        return obs, infos


class Tug(ParallelEnv):
    """Two teams of two, with names and spaces all alike. The team that pulls harder wins."""

    metadata = {"name": "tug"}  # noqa: RUF012
    possible_agents = ("agent_0", "agent_1", "agent_2", "agent_3")

    def observation_space(self, agent):
        return NUMBER

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, number(0)), {}

    def step(self, actions):
        signs = dict(zip(self.agents, (1, -1, 1, -1), strict=True))
        lead = np.sign(sum(sign * actions[name][0] for name, sign in signs.items()))
        self.agents = []
        rewards = {name: sign * lead for name, sign in signs.items()}
        return {}, rewards, dict.fromkeys(signs, True), dict.fromkeys(signs, False), {}


class Goals(ParallelEnv):
    """Two teams of two. By `chance` one scores, which ends the game. Other steps cost a fee."""

    metadata = {"name": "goals", "render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ("red_0", "red_1", "blue_0", "blue_1")

    def __init__(self, chance=0.0, loss=-1.0, fee=0.01):
        self.chance = chance
        self.loss = loss
        self.fee = fee

    def set_chance(self, chance):
        self.chance = chance

    def observation_space(self, agent):
        return NUMBER

    def action_space(self, agent):
        return CHOICE

    def render(self):
        return np.zeros((16, 16, 3), np.uint8) if self.render_mode == "rgb_array" else None

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.time = 0
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, number(0)), {}

    def step(self, actions):
        self.time += 1
        rewards = dict.fromkeys(actions, -self.fee)
        is_goal = self.rng.random() < self.chance
        if is_goal:
            winner = self.rng.choice(["red", "blue"])
            rewards = {name: 1 if name.startswith(winner) else self.loss for name in actions}
        if is_goal or self.time == 50:
            self.agents = []
        obs = dict.fromkeys(actions, number(0))
        terminated = dict.fromkeys(actions, is_goal)
        return obs, rewards, terminated, dict.fromkeys(actions, self.time == 50), {}


def env(game, **kwargs):
    return globals()[game](**kwargs)


def game(name, manager="base", **kwargs):
    """Overrides for one of these, or for a module, with small rollouts and a small network."""
    if "." not in name:
        kwargs["game"] = name
        name = __name__
    return [
        "env=pettingzoo",
        f"env_manager={manager}",
        f"env.id={name}",
        *(f"+env.kwargs.{key}={value}" for key, value in kwargs.items()),
        "collector.env_num=4",
        "collector.n_sample=28",
        "learner.batch_size=32",
        "learner.epoch_per_collect=1",
        "model.encoder_hidden_size_list=[16]",
        "evaluator.env_num=4",
        "evaluator.n_episode=4",
        "max_env_step=84",
        "loggers=[]",
    ]
