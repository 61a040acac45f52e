"""`env_manager=base`, and the replay by which any plain env is brought back in mid-episode."""

from abc import abstractmethod
from collections import deque
from typing import Any

import numpy as np

from pipeline.config.schema import ManagerConfig, ReplayingManagerConfig
from pipeline.envs.calls.changes import Change
from pipeline.envs.calls.log import Call
from pipeline.envs.findings import Findings
from pipeline.envs.managers.group import (
    IDLE,
    LAST_STEP,
    RESET,
    STEP,
    CallAnswer,
    EnvGroup,
    command_dtype,
    result_dtype,
)
from pipeline.envs.managers.manager import EnvIds, EnvManager, ManagerSetup, Step
from pipeline.envs.managers.probe import probe
from pipeline.envs.source import EnvSource
from pipeline.spaces.observations import Arrays


class PlainEnvManager(EnvManager):
    """Every episode has a seed of its own, so that seed and its actions so far replay it."""

    state_kind = "plain"

    def __init__(self, setup: ManagerSetup[ReplayingManagerConfig]) -> None:
        super().__init__(setup)
        self.commands = np.zeros(self.count, command_dtype(self.layout))
        self.results = np.zeros(self.count, result_dtype(self.layout, self.facts, setup.source))
        self._replayable = setup.source.config.seed_every_reset
        if not self._replayable:
            self.replay_limit = "env.seed_every_reset is false"
        self._history: deque[np.ndarray] = deque(maxlen=setup.config.max_replay_steps)

    @abstractmethod
    def _run(self) -> np.ndarray:
        """Carry out `commands` into `results`. Returns which envs had to be restarted instead."""

    @abstractmethod
    def _call_each(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        """Call a method of each env, and watch what it changes."""

    def _watched_call(
        self, name: str, args: tuple, seed: int
    ) -> tuple[list[Any], list[list[Change]] | None]:
        answers = self._call_each(name, args, seed)
        results = [result for result, _ in answers]
        changes = [own for _, own in answers if own is not None]
        if len(changes) < self.count:  # some env's are unknown, so the call must be made again
            return results, None
        return results, changes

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
        results = self.results
        ended = results["terminated"] | results["truncated"]
        return Step(
            obs=self._observations(),
            reward=results["reward"].copy(),
            terminated=results["terminated"].copy(),
            truncated=results["truncated"].copy(),
            final_obs={key: results["final_obs"][key][ended] for key in self.layout.keys},
            valid=active & ~(restarted | results["failed"]),
            counters=results["counters"].copy() if self.facts.counter_names else None,
            cut=None if cut is None else results["cut"].copy(),
            info=results["info"],
            failed=results["failed"].copy(),
        )

    def _save(self) -> dict[str, Any]:
        first_needed = max(0, len(self._history) - self._replay_length())
        return {"actions": np.array(list(self._history)[first_needed:], np.float32)}

    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        """Play the saved actions again. Each env joins in at the step where its episode began."""
        history = state["actions"]
        if len(history) < self._replay_length() or not self._replayable:
            return None
        for steps_ago in range(len(history), -1, -1):
            self._repeat_calls(steps_ago + 1)
            starting = self.episode_steps == steps_ago
            if starting.any():
                self._command(np.where(starting, RESET, IDLE), self.episodes - 1)
            self._repeat_calls(steps_ago)
            if steps_ago and not self._replay_step(history[-steps_ago], steps_ago):
                return None
        self._history.extend(history)
        return self._observations()

    def _replay_step(self, actions: np.ndarray, steps_ago: int) -> bool:
        """Repeat one step, and return whether every episode goes on, as it did the first time."""
        self.commands["action"] = actions
        kinds = np.where(self.episode_steps >= steps_ago, STEP, IDLE)
        restarted = self._command(kinds, self.episodes)
        ended = self.results["terminated"] | self.results["truncated"]
        return not (restarted | ended | self.results["failed"]).any()

    def _command(self, kinds: np.ndarray | int, episodes: np.ndarray) -> np.ndarray:
        """Give each env a command, and return which envs had to be restarted instead."""
        self.commands["kind"] = kinds
        self.commands["episode"] = episodes
        return self._run()

    def _observations(self) -> Arrays:
        return {key: self.results["obs"][key].copy() for key in self.layout.keys}


class SequentialManager(PlainEnvManager):
    def __init__(self, setup: ManagerSetup[ReplayingManagerConfig]) -> None:
        super().__init__(setup)
        self._group = EnvGroup(setup.source, self.layout, self.facts, self.ids)

    @classmethod
    def probe(cls, config: ManagerConfig, source: EnvSource, ids: EnvIds) -> Findings:
        return probe(source, ids)

    def close(self) -> None:
        self._group.close()

    def _run(self) -> np.ndarray:
        self._group.run(self.commands, self.results)
        return np.zeros(self.count, bool)

    def _call_each(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        return self._group.call(name, args, seed)

    def _repeat(self, call: Call) -> None:
        self._group.repeat(call)
