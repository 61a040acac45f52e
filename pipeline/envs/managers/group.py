"""Plain Gymnasium envs, stepped one after another in this process."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.calls.changes import Change, apply
from pipeline.envs.calls.files import existing_files_protected
from pipeline.envs.calls.log import Call
from pipeline.envs.calls.watch import watched
from pipeline.envs.episode_info import FAILED_KEY, OLD_TIME_LIMIT_KEY, as_number, info_number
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

IDLE, STEP, RESET, LAST_STEP = range(4)
_OUTCOME = "reward", "terminated", "truncated", "cut", "failed"
_NOTHING = 0.0, False, False, False, False
_FAILURE = 0.0, False, False, False, True


def command_dtype(layout: Layout) -> np.dtype:
    """What each env is to do. `episode` numbers the one that its next reset begins."""
    action = ("action", np.float32, (layout.codec.width,))
    return np.dtype([("episode", np.int64), action, ("kind", np.int8)], align=True)


def result_dtype(layout: Layout, source: EnvSource) -> np.dtype:
    counters = ("counters", np.float64, (len(layout.counter_names),))
    info = ("info", np.float64, (len(source.config.info_names),))
    observations = ("obs", layout.dtype), ("final_obs", layout.dtype)
    flags = ("terminated", bool), ("truncated", bool), ("cut", bool), ("failed", bool)
    return np.dtype([counters, info, ("reward", np.float64), *observations, *flags], align=True)


class EnvGroup:
    """Carries out a row of commands for each env, and writes a row of results."""

    def __init__(
        self, source: EnvSource, layout: Layout, ids: EnvIds, cursor: np.ndarray | None = None
    ) -> None:
        """`cursor[0]` follows the env at work, so that a crash or a hang can be traced to it."""
        self._layout, self._ids, self._config = layout, ids, source.config
        self._info_names = list(enumerate(source.config.info_names))
        self._cursor = np.zeros(1, np.int64) if cursor is None else cursor
        self._random, self._unseeded = GlobalRandom(len(ids.indices)), set(range(len(ids.indices)))
        self._reads_info_mask = source.config.use_info_mask and not layout.ignores_info_mask
        self._mask_methods: list[MaskMethod | None] = [None] * len(ids.indices)
        self._watches_for_counters = not layout.counter_names
        self._envs: list[gym.Env] = []
        try:
            with self._random.borrowed():
                for row in range(len(ids.indices)):
                    with self._at_work(row, "construction"):
                        self._random.seed(ids.episode_seed(row, -1))
                        self._envs.append(source.make())
        except BaseException:
            self.close()
            raise

    def run(self, commands: np.ndarray, results: np.ndarray) -> None:
        actions = self._layout.codec.for_each(commands["action"])
        obs, final_obs = (
            {key: results[name][key] for key in self._layout.keys} for name in ("obs", "final_obs")
        )
        outcomes = [_NOTHING] * len(self._envs)
        counters, values = results["counters"], results["info"]
        counters[:], values[:] = 0, np.nan
        # The check for infinity names the field that overflows.
        with np.errstate(over="ignore"), self._random.borrowed():
            for row, kind in enumerate(commands["kind"].tolist()):
                if kind == IDLE:
                    continue
                self._cursor[0], env, doing = row, self._envs[row], "step"
                self._random.switch_to(row)
                try:
                    if kind != RESET:
                        observation, reward, terminated, truncated, info = env.step(actions[row])
                        if info and info.get(FAILED_KEY):
                            outcomes[row] = _FAILURE
                            kind = RESET
                    if kind != RESET:
                        if info:
                            self._read_info(info, row, counters, values)
                            if terminated and info.get(OLD_TIME_LIMIT_KEY):
                                terminated = False
                                truncated = True
                        cut = kind == LAST_STEP and not (terminated or truncated)
                        reward, truncated = as_number(reward, "the reward"), bool(truncated or cut)
                        outcomes[row] = reward, bool(terminated), truncated, cut, False
                        kind = RESET if terminated or truncated else STEP
                        target = final_obs if kind == RESET else obs
                        self._write(row, observation, info, target, terminated)
                    if kind == RESET:
                        doing = "reset"
                        self._write(row, *self._reset(row, int(commands["episode"][row])), obs)
                except (Exception, SystemExit) as error:
                    raise failure(self._ids.name(row), doing, error) from None
        for name, column in zip(_OUTCOME, zip(*outcomes, strict=True), strict=True):
            results[name] = column

    def call(self, name: str, args: tuple, seed: int) -> list[tuple[Any, list[Change] | None]]:
        """Each env's result, and the changes to it."""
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
        """With a stream of its own, so that an episode replays alike without the call."""
        with self._random.borrowed(), self._at_work(row, name), contextlib.ExitStack() as stack:
            if seed is not None:
                own_seed = derive_seed(seed, self._ids.indices[row])
                stack.enter_context(GlobalRandom(1).only(own_seed))
            yield

    def _reset(self, row: int, episode: int) -> tuple[Any, dict[str, Any]]:
        seed = None
        if self._config.seed_every_reset or episode == 0 or row in self._unseeded:
            self._unseeded.discard(row)
            self._random.seed(seed := self._ids.episode_seed(row, episode))
        result = reset(self._envs[row], seed)
        self._mask_methods[row] = mask_method(self._envs[row])
        return result

    def _read_info(self, info: Any, row: int, counters: np.ndarray, values: np.ndarray) -> None:
        for column, name in self._info_names:
            if name in info:
                values[row, column] = info_number(name, info[name])
        if "counters" not in info:
            return
        if names := self._layout.counter_names:
            for name, value in info["counters"].items():
                if name not in names:
                    raise EnvError(
                        f"info['counters'] has {name!r}, which is not in its counter_names."
                    )
                counters[row, names.index(name)] = value
        elif self._watches_for_counters:
            self._watches_for_counters = False
            logger.warning("info['counters'] is not logged, as the env has no counter_names.")

    def _write(
        self, row: int, observation: Any, info: Any, target: Arrays, terminal: bool = False
    ) -> None:
        """Nobody acts in a terminal state, so the env need not have a mask for it."""
        if terminal:
            arrays = self._layout.read_fields(observation)
        else:
            arrays = self._layout.read(observation, self._mask(row, info))
        for key, value in arrays.items():
            target[key][row] = value

    def _mask(self, row: int, info: Any) -> object:
        if self._layout.mask_in_observation:
            return None
        method = self._mask_methods[row]
        mask = None if method is None else method()
        if mask is None and info and self._reads_info_mask:
            return info.get(MASK_KEY)
        return mask
