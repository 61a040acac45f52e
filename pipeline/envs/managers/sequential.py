"""`env_manager=base`, and the replay by which any plain env is brought back in mid-episode."""

from abc import abstractmethod
from collections import deque
from typing import Any

import numpy as np

from pipeline.envs.calls.changes import Change
from pipeline.envs.calls.log import Call
from pipeline.envs.managers.group import (
    IDLE,
    LAST_STEP,
    RESET,
    STEP,
    EnvGroup,
    command_dtype,
    result_dtype,
)
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe
from pipeline.envs.source import EnvSource
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Arrays


class PlainEnvManager(EnvManager):
    """Every episode has a seed of its own, so that seed and its actions so far replay it."""

    def __init__(self, setup: ManagerSetup) -> None:
        super().__init__(setup)
        self.commands = np.zeros(self.count, command_dtype(self.layout))
        self.results = np.zeros(self.count, result_dtype(self.layout, setup.source))
        self._replayable = setup.source.config.seed_every_reset
        if not self._replayable:
            self.replay_limit = "env.seed_every_reset is false"
        self._history: deque[np.ndarray] = deque(maxlen=setup.config.max_replay_steps)

    def state_dict(self) -> dict[str, Any]:
        recent = list(self._history)[max(0, len(self._history) - self.episode_steps.max()) :]
        return super().state_dict() | {"actions": np.array(recent, np.float32)}

    @abstractmethod
    def _run(self) -> np.ndarray:
        """Carry out `commands` into `results`. Returns which envs had to be restarted instead."""

    @abstractmethod
    def _call_each(
        self, name: str, args: tuple, seed: int
    ) -> list[tuple[Any, list[Change] | None]]:
        """As `EnvGroup.call`."""

    def _watched_call(
        self, name: str, args: tuple, seed: int
    ) -> tuple[list[Any], list[list[Change]] | None]:
        answers = self._call_each(name, args, seed)
        changes = [own for _, own in answers if own is not None]
        return [result for result, _ in answers], changes if len(changes) == self.count else None

    def _replay_length(self) -> int:
        return int(self.episode_steps.max())

    def _reset(self) -> Arrays:
        self._command(RESET, self.episodes)
        return self._observations()

    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step:
        self._history.append(actions.astype(np.float32))
        if len(self._history) > self.episode_steps.max() + 1:
            self._history.popleft()
        self.commands["action"] = actions
        kinds = STEP if cut is None else np.where(cut, LAST_STEP, STEP)
        restarted = self._command(np.where(active, kinds, IDLE), self.episodes)
        terminated, truncated = self.results["terminated"].copy(), self.results["truncated"].copy()
        failed = self.results["failed"].copy()
        reward, valid = self.results["reward"].copy(), active & ~(restarted | failed)
        counters = self.results["counters"].copy() if self.layout.counter_names else None
        ended = terminated | truncated
        final_obs = {key: self.results["final_obs"][key][ended] for key in self.layout.keys}
        cut = None if cut is None else self.results["cut"].copy()
        obs, info = self._observations(), self.results["info"]
        return Step(
            obs, reward, terminated, truncated, final_obs, valid, counters, cut, info, failed
        )

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        history = state.get("actions", ())  # none, if `auto` chose another manager then
        if len(history) < self.episode_steps.max() or not self._replayable:
            return None
        for left in range(len(history), -1, -1):  # steps until the saved one
            self._repeat_calls(left + 1)
            if (starting := self.episode_steps == left).any():
                self._command(np.where(starting, RESET, IDLE), self.episodes - 1)
            self._repeat_calls(left)
            if left:
                self.commands["action"] = history[-left]
                kinds = np.where(self.episode_steps >= left, STEP, IDLE)
                restarted = self._command(kinds, self.episodes)
                ended = self.results["terminated"] | self.results["truncated"]
                if (restarted | ended | self.results["failed"]).any():
                    return None
        self._history.extend(history)
        return self._observations()

    def _command(self, kinds: np.ndarray | int, episodes: np.ndarray) -> np.ndarray:
        self.commands["kind"], self.commands["episode"] = kinds, episodes
        return self._run()

    def _observations(self) -> Arrays:
        return {key: self.results["obs"][key].copy() for key in self.layout.keys}


class SequentialManager(PlainEnvManager):
    def __init__(self, setup: ManagerSetup) -> None:
        super().__init__(setup)
        self._group = EnvGroup(setup.source, self.layout, self.ids)

    @classmethod
    def probe(cls, config: Any, source: EnvSource, ids: EnvIds) -> Layout:
        return probe(source, ids)

    def close(self) -> None:
        self._group.close()

    def _run(self) -> np.ndarray:
        self._group.run(self.commands, self.results)
        return ~self._everyone

    def _call_each(
        self, name: str, args: tuple, seed: int
    ) -> list[tuple[Any, list[Change] | None]]:
        return self._group.call(name, args, seed)

    def _repeat(self, call: Call) -> None:
        self._group.repeat(call)
