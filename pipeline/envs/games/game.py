"""PettingZoo's two interfaces as one: the agents whose turn it is act, and the env moves on."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from pipeline.envs.episode_info import as_number
from pipeline.errors import EnvError

Name = Hashable


@dataclass
class Outcome:
    """What came of a reset or a step. The episode is over when nobody is acting."""

    acting: list[Name] = field(default_factory=list)
    terminated: list[Name] = field(default_factory=list)
    truncated: list[Name] = field(default_factory=list)
    observations: dict[Name, Any] = field(default_factory=dict)  # of those three kinds of agent
    rewards: dict[Name, Any] = field(default_factory=dict)  # of any agent, in this step alone
    infos: dict[Name, dict[str, Any]] = field(default_factory=dict)
    state: Any = None  # if it was asked for, and anybody can still use it


class Game(ABC):
    is_turn_based: bool

    def __init__(self, env: Any) -> None:
        self.env = env
        self.reads_state = False
        if not getattr(env, "possible_agents", None):
            raise EnvError("The env must list every agent that can appear in `possible_agents`.")
        self.names: list[Name] = list(env.possible_agents)

    @abstractmethod
    def reset(self, seed: int | None) -> Outcome: ...

    @abstractmethod
    def step(self, actions: dict[Name, Any]) -> Outcome:
        """Take an action for each agent that is acting."""

    def close(self) -> None:
        self.env.close()


class ParallelGame(Game):
    is_turn_based = False

    def reset(self, seed: int | None) -> Outcome:
        observations, infos = self.env.reset(seed=seed)
        outcome = Outcome(list(self.env.agents), observations=observations, infos=infos or {})
        if self.reads_state:
            outcome.state = self.env.state()
        return outcome

    def step(self, actions: dict[Name, Any]) -> Outcome:
        acted = list(actions)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        present = list(self.env.agents)
        outcome = Outcome(observations=observations, rewards=rewards, infos=infos or {})
        outcome.acting = [
            name for name in present if not (terminations.get(name) or truncations.get(name))
        ]
        for name in acted:
            if terminations.get(name):
                outcome.terminated.append(name)
            elif truncations.get(name):
                outcome.truncated.append(name)
            elif name not in present:  # it has left without a word
                outcome.terminated.append(name)
        if self.reads_state and outcome.acting:
            outcome.state = self.env.state()
        elif self.reads_state and outcome.truncated:
            # An env need not have a state once all agents are gone. The one before then stands.
            with contextlib.suppress(Exception):
                outcome.state = self.env.state()
        return outcome


class TurnBasedGame(Game):
    """An AEC env. A step is one agent's move, and then the departure of those who are done."""

    is_turn_based = True

    def reset(self, seed: int | None) -> Outcome:
        self.env.reset(seed=seed)
        self._reported: dict[Name, float] = {}  # of each agent's reward since its last move
        self._present: list[Name] = []
        return self._until_next_turn()

    def step(self, actions: dict[Name, Any]) -> Outcome:
        [(name, action)] = actions.items()
        self.env.step(action)
        self._reported[name] = 0
        return self._until_next_turn()

    def _until_next_turn(self) -> Outcome:
        env = self.env
        outcome = Outcome()
        while True:
            self._take_stock(outcome)
            if not self._present:
                break
            name = env.agent_selection
            observation, _, terminated, truncated, info = env.last()
            outcome.observations[name] = observation
            outcome.infos[name] = info
            if self.reads_state and not terminated and outcome.state is None:
                outcome.state = env.state()
            if not (terminated or truncated):
                outcome.acting.append(name)
                break
            if name in outcome.terminated or name in outcome.truncated:
                raise EnvError(
                    f"{name} is done, but step(None) did not remove it from `agents`. Call "
                    "self._was_dead_step(action) for an agent that is done."
                )
            (outcome.terminated if terminated else outcome.truncated).append(name)
            env.step(None)
            self._reported[name] = 0
            self._present.remove(name)
        return outcome

    def _take_stock(self, outcome: Outcome) -> None:
        """Add the new rewards, and the agents that the env has dropped without a last turn."""
        env = self.env
        present = list(env.agents)
        dropped = [name for name in self._present if name not in present]
        self._add_new_rewards(outcome.rewards, present + dropped)
        for name in dropped:
            self._reported[name] = 0
            if env.truncations.get(name) and not env.terminations.get(name):
                outcome.truncated.append(name)
            else:
                outcome.terminated.append(name)
        self._present = present

    def _add_new_rewards(self, rewards: dict[Name, Any], names: list[Name]) -> None:
        """Go by the totals that `last()` gives, as PettingZoo's own loop does."""
        totals = self.env._cumulative_rewards
        for name in names:
            if name not in totals:
                continue
            total = as_number(totals[name], "an agent's reward")
            rewards[name] = rewards.get(name, 0) + total - self._reported.get(name, 0)
            self._reported[name] = total
