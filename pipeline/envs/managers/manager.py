"""The interface of every env manager, and the checks that all of them share."""

import contextlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from gymnasium import Env
from gymnasium.vector import VectorEnv

from pipeline.config.schema import ManagerConfig
from pipeline.envs.calls.changes import Change, apply
from pipeline.envs.calls.files import existing_files_protected
from pipeline.envs.calls.log import Call, CallLog, calls_from_array, calls_to_array
from pipeline.envs.calls.watch import watched
from pipeline.envs.episode_info import EpisodeInfo
from pipeline.envs.findings import EnvFacts, Findings
from pipeline.envs.managers.failures import FailureCount
from pipeline.envs.source import EnvSource
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import Arrays
from pipeline.system.flags import all_set, any_set
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed

_LARGEST_REWARD = float(np.finfo(np.float32).max)

ConfigT = TypeVar("ConfigT", bound=ManagerConfig, covariant=True)


class Step(NamedTuple):
    """One step of N envs. The caller owns these arrays."""

    obs: Arrays  # what to act on next: the new episode's first observation, where one ended
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_obs: Arrays  # a row for each env whose episode ended, in the order of the envs
    valid: np.ndarray  # false where the env was idle, resetting, restarted or failed
    counters: np.ndarray | None = None  # a column for each of the env's `counter_names`
    cut: np.ndarray | None = None  # truncated at the caller's wish, and so no whole episode
    info: np.ndarray | None = None  # the episode's values so far, by `episode_info.names`
    # The simulation blew up. Such a step is not `valid`, has not `ended`, and its episode is over.
    failed: np.ndarray | None = None

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    def successors(self) -> Arrays:
        """What the step led to in each env, before any reset."""
        successors = {key: array.copy() for key, array in self.obs.items()}
        for key, array in successors.items():
            array[self.ended] = self.final_obs[key]
        return successors


@dataclass(frozen=True)
class EnvIds:
    """Which envs a manager runs, and their seeds, which depend on index and role alone."""

    seed: int
    role: str  # "training" or "evaluation"
    indices: range

    def name(self, row: int) -> str:
        return f"{self.role.capitalize()} env {self.indices[row]}"

    def episode_seed(self, row: int, episode: int) -> int:
        return derive_seed(self.seed, self.role, self.indices[row], episode)


@dataclass(frozen=True)
class ManagerSetup(Generic[ConfigT]):
    config: ConfigT
    source: EnvSource
    layout: Layout
    facts: EnvFacts
    ids: EnvIds
    learner_is_busy: Callable[[], bool]  # on a core that the manager could otherwise use


class EnvManager(ABC):
    """N envs that reset within the step that ends an episode.

    This class counts, checks and logs the calls. A subclass moves the envs, in `_reset` and
    `_step`, and saves the episodes under way, in `_save` and `_restore`.
    """

    state_kind: ClassVar[str]  # managers of one kind can restore each other's episodes
    runs_gymnasium_envs: ClassVar[bool] = True  # or else a rewrite of them
    matches_gymnasium: ClassVar[bool] = True  # exactly; otherwise it is no good for evaluation
    saves_attributes: ClassVar[bool] = False  # of its envs, in `state_dict`
    replay_limit = "they are longer than env_manager.max_replay_steps"  # why `_restore` may fail

    def __init__(self, setup: ManagerSetup[ManagerConfig]) -> None:
        self.layout = setup.layout
        self.facts = setup.facts
        self.ids = setup.ids
        self.count = len(setup.ids.indices)
        self.time_limit = setup.source.spec.max_episode_steps or np.inf
        self.episodes = np.zeros(self.count, np.int64)  # begun so far, by each env
        self.episode_steps = np.zeros(self.count, np.int64)
        self.steps = np.zeros(self.count, np.int64)
        self.episode_info = EpisodeInfo(setup.source.config, self.count, setup.facts)
        self._failures = FailureCount(self.count)
        self._everyone = np.ones(self.count, bool)
        self._time = 0  # calls of `reset` and `step` in this process
        self._callee: Env | VectorEnv | None = None  # what `_call` calls, if one stands for all
        self._calls = CallLog()
        self._calls_since_step = 0
        self._calls_to_repeat: deque[Call] = deque()  # timed from the loaded state, so up to 0

    @classmethod
    def resolve(cls, config: ManagerConfig, source: EnvSource) -> tuple[ManagerConfig, str]:
        """The config of the manager that is to run this env, and why it is not a faster one."""
        return config, ""

    @classmethod
    @abstractmethod
    def probe(cls, config: ManagerConfig, source: EnvSource, ids: EnvIds) -> Findings:
        """Make one env and check it, or raise ConfigError if this manager cannot run it."""

    def reset(self) -> Arrays:
        """Begin each env's next episode."""
        self.episode_steps[:] = 0
        self.episode_info.clear(self._everyone)
        obs = self._reset()
        self._time += 1
        self.episodes += 1
        self._check(obs, self._everyone)
        return obs

    def step(
        self, actions: np.ndarray, active: np.ndarray | None = None, cut: np.ndarray | None = None
    ) -> Step:
        """Step the `active` envs with the policy's (N, width) rows of `actions`.

        An env that is left out must be reset to go on. The episodes in `cut` are truncated after
        this step, if the manager can reset single envs.
        """
        if active is None:
            active = self._everyone
        if cut is not None and not any_set(cut):
            cut = None
        step = self._step(actions, active, cut)
        self._time += 1
        self._calls_since_step = 0
        made = step.valid.astype(np.int64)
        self.steps += made
        self.episode_steps += made

        ended = step.ended
        self._check_rewards(step.reward, step.info)
        if any_set(ended):
            self._check_final(step.final_obs, ended)
        self._check(step.obs, self._acting(active))
        if self.ids.role == "training":
            self._failures.add(ended, step.failed)

        info = self.episode_info.add(step.info, step.valid)
        restarted = ended if all_set(step.valid) else ended | (active & ~step.valid)
        if any_set(restarted):
            self.episodes += restarted
            self.episode_steps[restarted] = 0
            if info is not None:
                self.episode_info.clear(restarted)
        return step if step.info is info else step._replace(info=info)

    def state_dict(self) -> dict[str, Any]:
        """Numbers and arrays from which `load_state_dict` brings every env to this very step."""
        return {
            "episodes": self.episodes.copy(),
            "episode_steps": self.episode_steps.copy(),
            "steps": self.steps.copy(),
            "info": self.episode_info.state_dict(),
            "failures": self._failures.state_dict(),
            "calls": calls_to_array(self.calls_made()),
            "kind": self.state_kind,
            "own": self._save(),
        }

    def load_state_dict(self, state: dict[str, Any], under_way: bool) -> Arrays | None:
        """Restore the envs, and return the observations of the episodes `under_way`.

        After None, go on from a `reset`.
        """
        self.episodes[:] = state["episodes"]
        self.episode_steps[:] = state["episode_steps"]
        self.steps[:] = state["steps"]
        self.episode_info.load_state_dict(state["info"])
        self._failures.load_state_dict(state["failures"])
        self._await_calls(calls_from_array(state["calls"]))
        obs = None
        if state["kind"] != self.state_kind:
            self.replay_limit = "another env manager saved them"
        elif under_way:
            with contextlib.suppress(EnvError):  # an env that has gone astray may refuse an action
                obs = self._restore(state["own"])
        else:
            self._restore_between_episodes(state["own"])
        self._repeat_calls(0)
        return obs

    def skip_ahead(self, episodes: int, steps: int) -> None:
        """Go on from these counts for each env, and so with seeds that are still unused."""
        self.episodes[:] = episodes
        self.steps[:] = steps

    def call(self, name: str, args: tuple) -> tuple[list[Any], Call]:
        """Call a method of each env. Returns the results, and what new envs will need of it."""
        seed = derive_seed(self.ids.seed, "call", int(self.steps.sum()), self._calls_since_step)
        self._calls_since_step += 1
        results, changes = self._watched_call(name, args, seed)
        call = Call.of(name, args, self._time, seed, changes)
        call = replace(call, dispensable=self.saves_attributes)
        self._calls.add(call, replay_from=self._time - self._replay_length())
        return results, call

    def calls_made(self) -> list[Call]:
        """The calls that new envs need, timed from now."""
        self._calls.prune(replay_from=self._time - self._replay_length())
        return [replace(call, time=call.time - self._time) for call in self._calls.calls]

    def restore_calls(self, calls: list[Call]) -> None:
        """Repeat these calls on envs that begin fresh episodes, and so need no timing."""
        self._await_calls([replace(call, time=-1) for call in calls])
        self._repeat_calls(0)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _reset(self) -> Arrays: ...

    @abstractmethod
    def _step(self, actions: np.ndarray, active: np.ndarray, cut: np.ndarray | None) -> Step: ...

    @abstractmethod
    def _save(self) -> dict[str, Any]:
        """Return what `_restore` needs."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> Arrays | None:
        """Bring back the episodes under way, and return their observations, or else None."""

    def _restore_between_episodes(self, state: dict[str, Any]) -> None:  # noqa: B027 - optional
        """Bring back what outlasts an episode, for a run whose next step is a reset."""

    def _call(self, name: str, args: tuple) -> list[Any]:
        raise EnvError(
            f"call_envs('{name}') needs Python envs: use env_manager=subprocess or base."
        )

    def _watched_call(
        self, name: str, args: tuple, seed: int
    ) -> tuple[list[Any], list[list[Change]] | None]:
        results, changes = watched(self._callee, name, args, lambda: self._call(name, args))
        return results, None if changes is None else [changes]

    def _repeat(self, call: Call) -> None:
        """Give the envs what this call gave them before."""
        if call.changes is not None:
            apply(self._callee, call.changes[0])
        elif (args := call.arguments()) is not None:
            with existing_files_protected():
                self._call(call.name, args)

    def _replay_length(self) -> int:
        """How many steps `_restore` would play again."""
        return 0

    def _await_calls(self, calls: list[Call]) -> None:
        """Queue a checkpoint's calls for `_repeat_calls`."""
        self._calls_to_repeat = deque(calls)
        if calls:
            self._reset()  # the methods may use what a reset sets up
        if labels := sorted({call.label for call in calls if call.args is not None}):
            logger.info(f"Making again, with existing files protected: {', '.join(labels)}.")

    def _repeat_calls(self, steps_ago: int) -> None:
        """Repeat the queued calls that were made at least `steps_ago` before the checkpoint."""
        while self._calls_to_repeat and -self._calls_to_repeat[0].time >= steps_ago:
            call = self._calls_to_repeat.popleft()
            self._calls.calls.append(replace(call, time=self._time + call.time))
            try:
                self._repeat(call)
            except EnvError as error:
                logger.warning(f"An earlier {call.label} could not be repeated. {error}")

    def _read_counters(self, info: dict[str, Any]) -> np.ndarray | None:
        """Read the counters, (N, names), from the `info` of a whole batch."""
        if not self.facts.counter_names:
            return None
        counted = info.get("counters", {})
        zeros = np.zeros(self.count)
        return np.stack([zeros + counted.get(name, 0) for name in self.facts.counter_names], 1)

    def _acting(self, active: np.ndarray) -> np.ndarray:
        """The envs whose next action will count."""
        return active

    def _check_rewards(self, rewards: np.ndarray, info: np.ndarray | None) -> None:
        is_sound = np.abs(rewards) <= _LARGEST_REWARD
        if all_set(is_sound):
            return
        row = int(is_sound.argmin())
        if np.isfinite(rewards[row]):
            raise self._fault(row, f"{rewards[row]:.3g}, too large for float32, as reward")
        what = "NaN or infinity as reward"
        if info is not None:
            faulty = np.array(self.episode_info.names)[np.isneginf(info[row])]
            if terms := [name for name in faulty if name in self.facts.reward_keys]:
                what += f", in {', '.join(terms)},"
        raise self._fault(row, what)

    def _check_final(self, final_obs: Arrays, ended: np.ndarray) -> None:
        if fault := self.layout.find_fault(final_obs, acting=None):
            raise self._fault(int(np.flatnonzero(ended)[fault.row]), fault.what)

    def _check(self, obs: Arrays, acting: np.ndarray) -> None:
        if fault := self.layout.find_fault(obs, acting):
            raise self._fault(fault.row, fault.what)

    def _fault(self, row: int, what: str) -> EnvError:
        return EnvError(
            f"{self.ids.name(row)} returned {what} at its step {self.steps[row]} "
            f"(step {self.episode_steps[row]} of the episode)."
        )
