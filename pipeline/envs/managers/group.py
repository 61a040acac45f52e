"""Plain Gymnasium envs, stepped one after another in this process."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pipeline.envs.calls.changes import Change, apply
from pipeline.envs.calls.files import existing_files_protected
from pipeline.envs.calls.log import Call
from pipeline.envs.calls.watch import watched
from pipeline.envs.episode_info import FAILED_KEY, OLD_TIME_LIMIT_KEY, as_number, info_number
from pipeline.envs.findings import EnvFacts
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.managers.manager import EnvIds
from pipeline.envs.managers.probe import reset
from pipeline.envs.masks import MaskMethod, mask_method
from pipeline.envs.source import EnvSource, attributed_to, call_method, failure
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed

# The kinds of command.
IDLE = 0
STEP = 1
RESET = 2
LAST_STEP = 3  # a step, after which the episode is truncated

CallAnswer = tuple[Any, list[Change] | None]  # an env's result, and the changes to it if known


class _Outcome(NamedTuple):
    """What a command did in one env. The names are columns of `result_dtype`."""

    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    cut: bool = False
    failed: bool = False


class _Columns(NamedTuple):
    """Views of the results, made once for all envs."""

    obs: Arrays
    final_obs: Arrays
    counters: np.ndarray
    info: np.ndarray


def command_dtype(layout: Layout) -> np.dtype:
    """The record that says what one env is to do."""
    columns = [
        ("episode", np.int64, ()),  # the number of the episode that its next reset begins
        ("action", np.float32, (layout.codec.width,)),
        ("kind", np.int8, ()),
    ]
    return np.dtype(columns, align=True)


def result_dtype(layout: Layout, facts: EnvFacts, source: EnvSource) -> np.dtype:
    """The record of what a command did in one env."""
    columns = [
        ("counters", np.float64, (len(facts.counter_names),)),
        ("info", np.float64, (len(facts.info_names(source.config)),)),
        ("reward", np.float64, ()),
        ("obs", layout.dtype, ()),
        ("final_obs", layout.dtype, ()),
        ("terminated", bool, ()),
        ("truncated", bool, ()),
        ("cut", bool, ()),
        ("failed", bool, ()),
    ]
    return np.dtype(columns, align=True)


class EnvGroup:
    """Carries out a row of commands for each env, and writes a row of results."""

    def __init__(
        self,
        source: EnvSource,
        layout: Layout,
        facts: EnvFacts,
        ids: EnvIds,
        cursor: np.ndarray | None = None,
    ) -> None:
        """`cursor[0]` follows the env at work, so that a crash or a hang can be traced to it."""
        count = len(ids.indices)
        self._layout = layout
        self._ids = ids
        self._config = source.config
        self._counter_names = facts.counter_names
        self._info_names = list(enumerate(facts.info_names(source.config)))
        self._cursor = np.zeros(1, np.int64) if cursor is None else cursor
        self._random = GlobalRandom(count)
        self._unseeded = set(range(count))
        self._reads_info_mask = source.config.use_info_mask and not layout.ignores_info_mask
        self._mask_methods: list[MaskMethod | None] = [None] * count
        self._warned_of_counters = False
        self._envs: list[gym.Env] = []
        try:
            with self._random.borrowed():
                for row in range(count):
                    with self._at_work(row, "construction"):
                        self._random.seed(ids.episode_seed(row, -1))
                        self._envs.append(source.make())
        except BaseException:
            self.close()
            raise

    def run(self, commands: np.ndarray, results: np.ndarray) -> None:
        actions = self._layout.codec.for_each(commands["action"])
        columns = self._cleared_columns(results)
        outcomes = [_Outcome()] * len(self._envs)
        # The check for infinity names the field that overflows.
        with np.errstate(over="ignore"), self._random.borrowed():
            for row, kind in enumerate(commands["kind"].tolist()):
                if kind == IDLE:
                    continue
                # This is `_at_work`, written out: a context would cost as much as a small env.
                self._cursor[0] = row
                self._random.switch_to(row)
                doing = "step"
                try:
                    if kind != RESET:
                        outcome = self._step(row, actions[row], kind == LAST_STEP, columns)
                        outcomes[row] = outcome
                        if not (outcome.terminated or outcome.truncated or outcome.failed):
                            continue
                    doing = "reset"
                    self._reset(row, int(commands["episode"][row]), columns)
                except (Exception, SystemExit) as error:
                    raise failure(self._ids.name(row), doing, error) from None
        for name, column in zip(_Outcome._fields, zip(*outcomes, strict=True), strict=True):
            results[name] = column

    def call(self, name: str, args: tuple, seed: int) -> list[CallAnswer]:
        """Call a method of each env, and watch what it changes."""
        answers = []
        for row, env in enumerate(self._envs):
            call = functools.partial(call_method, env.get_wrapper_attr, name, args)
            with self._in_call(row, name, seed):
                answers.append(watched(env, name, args, call))
        return answers

    def repeat(self, call: Call) -> None:
        for row, env in enumerate(self._envs):
            if call.changes is not None:
                apply(env, call.changes[row % len(call.changes)])
            elif (args := call.arguments()) is not None:
                with self._in_call(row, call.name, call.seed), existing_files_protected():
                    call_method(env.get_wrapper_attr, call.name, args)

    def close(self) -> None:
        for env in self._envs:
            with contextlib.suppress(Exception, SystemExit):  # must not hide the result or an error
                env.close()

    @contextlib.contextmanager
    def _at_work(self, row: int, action: str) -> Iterator[None]:
        self._cursor[0] = row
        self._random.switch_to(row)
        with attributed_to(self._ids.name(row), action):
            yield

    @contextlib.contextmanager
    def _in_call(self, row: int, name: str, seed: int | None) -> Iterator[None]:
        """Give a call its own random stream, so that an episode replays alike without it."""
        with self._random.borrowed(), self._at_work(row, name), contextlib.ExitStack() as stack:
            if seed is not None:
                own_seed = derive_seed(seed, self._ids.indices[row])
                stack.enter_context(GlobalRandom(1).only(own_seed))
            yield

    def _cleared_columns(self, results: np.ndarray) -> _Columns:
        results["counters"] = 0
        results["info"] = np.nan
        return _Columns(
            obs={key: results["obs"][key] for key in self._layout.keys},
            final_obs={key: results["final_obs"][key] for key in self._layout.keys},
            counters=results["counters"],
            info=results["info"],
        )

    def _step(self, row: int, action: object, is_last: bool, columns: _Columns) -> _Outcome:
        observation, reward, terminated, truncated, info = self._envs[row].step(action)
        if info:
            if info.get(FAILED_KEY):
                return _Outcome(failed=True)
            self._read_info(info, row, columns)
            if terminated and info.get(OLD_TIME_LIMIT_KEY):
                terminated = False
                truncated = True
        reward = as_number(reward, "the reward")
        cut = is_last and not (terminated or truncated)
        truncated = bool(truncated or cut)
        if terminated:  # nobody acts in this state, so the env need not have a mask for it
            arrays = self._layout.read_fields(observation)
        else:
            arrays = self._layout.read(observation, self._mask(row, info))
        _write_row(columns.final_obs if terminated or truncated else columns.obs, row, arrays)
        return _Outcome(reward, bool(terminated), truncated, cut)

    def _reset(self, row: int, episode: int, columns: _Columns) -> None:
        seed = None
        if self._config.seed_every_reset or episode == 0 or row in self._unseeded:
            self._unseeded.discard(row)
            seed = self._ids.episode_seed(row, episode)
            self._random.seed(seed)
        observation, info = reset(self._envs[row], seed)
        self._mask_methods[row] = mask_method(self._envs[row])
        _write_row(columns.obs, row, self._layout.read(observation, self._mask(row, info)))

    def _read_info(self, info: dict[str, Any], row: int, columns: _Columns) -> None:
        for column, name in self._info_names:
            if name in info:
                columns.info[row, column] = info_number(name, info[name])
        if "counters" in info:
            self._read_counters(info["counters"], columns.counters[row])

    def _read_counters(self, counted: dict[str, float], counters: np.ndarray) -> None:
        if not self._counter_names:
            if not self._warned_of_counters:
                self._warned_of_counters = True
                logger.warning("info['counters'] is not logged, as the env has no counter_names.")
            return
        for name, value in counted.items():
            if name not in self._counter_names:
                raise EnvError(f"info['counters'] has {name!r}, which is not in its counter_names.")
            counters[self._counter_names.index(name)] = value

    def _mask(self, row: int, info: dict[str, Any]) -> object:
        if self._layout.mask_in_observation:
            return None
        method = self._mask_methods[row]
        mask = None if method is None else method()
        if mask is None and info and self._reads_info_mask:
            return info.get(MASK_KEY)
        return mask


def _write_row(columns: Arrays, row: int, arrays: Arrays) -> None:
    for key, value in arrays.items():
        columns[key][row] = value
