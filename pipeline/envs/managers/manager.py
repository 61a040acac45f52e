"""The interface of every env manager, and the checks that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Arrays
from pipeline.system.seeding import derive_seed


class Step(NamedTuple):
    """One step of N envs. The caller owns these arrays."""

    obs: Arrays  # what to act on next: the new episode's first observation, where one ended
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_obs: Arrays  # a row for each env whose episode ended, in the order of the envs
    valid: np.ndarray  # false where nothing happened: the env was idle, resetting or restarted
    counters: np.ndarray | None = None  # a column for each of the layout's `counter_names`

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


@dataclass(frozen=True)
class Roster:
    """Which envs a manager runs. An env's index and role, not its place here, decide its seeds."""

    seed: int
    role: str  # "training" or "evaluation"
    indices: range

    def name(self, row: int) -> str:
        return f"{self.role.capitalize()} env {self.indices[row]}"

    def episode_seed(self, row: int, episode: int) -> int:
        return derive_seed(self.seed, self.role, self.indices[row], episode)


class EnvManager(ABC):
    """N envs that reset within the step that ends an episode."""

    replay_limit = "they are longer than env_manager.max_replay_steps"  # the other way to fail

    def __init__(self, layout: Layout, roster: Roster) -> None:
        self.layout, self.roster, self.count = layout, roster, len(roster.indices)
        self.episodes = np.zeros(self.count, np.int64)  # begun so far, by each env
        self.episode_steps = np.zeros(self.count, np.int64)
        self.steps = np.zeros(self.count, np.int64)
        self._everyone = np.ones(self.count, bool)
        self.learner_is_busy: Callable[[], bool] = lambda: False  # on a core that we could use

    def reset(self, rewind: bool = False) -> Arrays:
        """Begin each env's next episode, or with `rewind` its very first one again."""
        if rewind:
            self.episodes[:] = self.steps[:] = 0
        self.episode_steps[:] = 0
        obs = self._reset()
        self.episodes += 1
        self._check(obs, self._everyone)
        return obs

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """`actions` are the policy's (N, width) rows. An env left out must be reset to go on."""
        active = self._everyone if active is None else active
        step = self._step(actions, active)
        self.steps += step.valid
        self.episode_steps += step.valid
        if not np.isfinite(step.reward).all():
            raise self._fault(int(np.isfinite(step.reward).argmin()), "NaN or infinity as reward")
        ended = step.ended
        if ended.any() and (fault := self.layout.find_fault(step.final_obs, acting=None)):
            raise self._fault(int(np.flatnonzero(ended)[fault[0]]), fault[1])
        self._check(step.obs, self._acting(active))
        restarted = ended | (active & ~step.valid)
        self.episodes += restarted
        self.episode_steps[restarted] = 0
        return step

    def state_dict(self) -> dict[str, Any]:
        """Numbers and arrays from which `load_state_dict` brings every env to this very step."""
        counters = {"episodes": self.episodes, "episode_steps": self.episode_steps}
        return {key: value.copy() for key, value in (counters | {"steps": self.steps}).items()}

    def load_state_dict(self, state: dict[str, Any]) -> Arrays | None:
        """The envs' observations as restored, or None if they cannot be brought back."""
        self.load_counters(state)
        try:
            return self._restore(state)
        except EnvError:  # an env that has gone another way may well refuse the old actions
            return None

    def load_counters(self, state: dict[str, Any]) -> None:
        """Enough to go on from a `reset`."""
        self.episodes[:], self.steps[:] = state["episodes"], state["steps"]
        self.episode_steps[:] = state["episode_steps"]

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self) -> Arrays: ...

    @abstractmethod
    def _step(self, actions: np.ndarray, active: np.ndarray) -> Step: ...

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> Arrays | None: ...

    def _acting(self, active: np.ndarray) -> np.ndarray:
        """The envs whose next action will count."""
        return active

    def _check(self, obs: Arrays, acting: np.ndarray) -> None:
        if fault := self.layout.find_fault(obs, acting):
            raise self._fault(*fault)

    def _fault(self, row: int, what: str) -> EnvError:
        return EnvError(
            f"{self.roster.name(row)} returned {what} at its step {self.steps[row]} "
            f"(step {self.episode_steps[row]} of the episode)."
        )
