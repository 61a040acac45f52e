"""Plain Gymnasium envs, stepped one after another in this process."""

import contextlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.managers.manager import EnvIds
from pipeline.envs.source import (
    OLD_STYLE,
    EnvSource,
    attributed_to,
    call_method,
    facts_about,
    failure,
)
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout, has_mask_key
from pipeline.spaces.observations import MASK_KEY, Arrays
from pipeline.spaces.tree import pick

IDLE, STEP, RESET, LAST_STEP = range(4)
_OUTCOME = "reward", "terminated", "truncated", "cut"


def command_dtype(layout: Layout) -> np.dtype:
    """What each env is to do. `episode` numbers the one that its next reset begins."""
    action = ("action", np.float32, (layout.codec.width,))
    return np.dtype([("episode", np.int64), action, ("kind", np.int8)], align=True)


def result_dtype(layout: Layout) -> np.dtype:
    flags = [("terminated", bool), ("truncated", bool), ("cut", bool)]
    fields = [("reward", np.float64), ("obs", layout.dtype), ("final_obs", layout.dtype), *flags]
    return np.dtype([("counters", np.float64, (len(layout.counter_names),)), *fields], align=True)


def probe(source: EnvSource, ids: EnvIds) -> Layout:
    """Make one env, and check its first observation against its spaces."""
    with attributed_to(ids.name(0), "construction"):
        env = source.make()
    with contextlib.closing(env), attributed_to(ids.name(0), "reset"):
        observation = _reset(env, ids.episode_seed(0, 0))
        mask = mask_method(env)()
        if has_mask_key(env.observation_space):
            mask = pick(observation, (MASK_KEY,), "observation")
        facts = facts_about(env)
        facts["counter_names"] = tuple(map(str, getattr(env.unwrapped, "counter_names", ())))
        layout = Layout.from_sample(env.observation_space, env.action_space, mask, **facts)
        layout.read(observation, mask)
    return layout


def mask_method(env: gym.Env) -> Callable[[], Any]:
    if env.has_wrapper_attr("action_masks") and not has_mask_key(env.observation_space):
        return env.get_wrapper_attr("action_masks")
    return lambda: None


class EnvGroup:
    """Carries out a row of commands for each env, and writes a row of results."""

    def __init__(
        self, source: EnvSource, layout: Layout, ids: EnvIds, cursor: np.ndarray | None = None
    ) -> None:
        """`cursor[0]` follows the env at work, so that a crash or a hang can be traced to it."""
        self._layout, self._ids = layout, ids
        self._cursor = np.zeros(1, np.int64) if cursor is None else cursor
        self._envs: list[gym.Env] = []
        for row in range(len(ids.indices)):
            self._cursor[0] = row
            with attributed_to(ids.name(row), "construction"):
                self._envs.append(source.make())
        self._masks = [mask_method(env) for env in self._envs]

    def run(self, commands: np.ndarray, results: np.ndarray) -> None:
        actions = self._layout.codec.for_each(commands["action"])
        obs, final_obs = (
            {key: results[name][key] for key in self._layout.keys} for name in ("obs", "final_obs")
        )
        outcomes = [(0.0, False, False, False)] * len(self._envs)
        counters = results["counters"]
        counters[:] = 0
        with np.errstate(over="ignore"):  # the check for infinity names the field
            for row, kind in enumerate(commands["kind"].tolist()):
                self._cursor[0], env, doing = row, self._envs[row], "step"
                try:
                    if kind in (STEP, LAST_STEP):
                        observation, reward, terminated, truncated, info = env.step(actions[row])
                        if counters.size:
                            self._count(info, counters[row])
                        cut = kind == LAST_STEP and not (terminated or truncated)
                        outcomes[row] = (
                            _scalar(reward),
                            bool(terminated),
                            bool(truncated or cut),
                            cut,
                        )
                        kind = RESET if terminated or truncated or cut else STEP
                        self._write(
                            row, observation, final_obs if kind == RESET else obs, terminated
                        )
                    if kind == RESET:
                        doing = "reset"
                        seed = self._ids.episode_seed(row, int(commands["episode"][row]))
                        self._write(row, _reset(env, seed), obs)
                except Exception as error:
                    raise failure(self._ids.name(row), doing, error) from None
        for name, column in zip(_OUTCOME, zip(*outcomes, strict=True), strict=True):
            results[name] = column

    def call(self, name: str, args: tuple) -> list[Any]:
        results = []
        for row, env in enumerate(self._envs):
            self._cursor[0] = row
            with attributed_to(self._ids.name(row), name):
                results.append(call_method(env.get_wrapper_attr, name, args))
        return results

    def close(self) -> None:
        for env in self._envs:
            with contextlib.suppress(Exception):  # must not hide the result or an earlier error
                env.close()

    def _count(self, info: dict[str, Any], counters: np.ndarray) -> None:
        names = self._layout.counter_names
        for name, value in info.get("counters", {}).items():
            if name not in names:
                raise EnvError(f"info['counters'] has {name!r}, which is not in its counter_names.")
            counters[names.index(name)] = value

    def _write(self, row: int, observation: Any, target: Arrays, terminal: bool = False) -> None:
        """Nobody acts in a terminal state, so the env need not have a mask for it."""
        if terminal:
            arrays = self._layout.read_fields(observation)
        else:
            arrays = self._layout.read(observation, self._masks[row]())
        for key, value in arrays.items():
            target[key][row] = value


def _reset(env: gym.Env, seed: int) -> Any:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise EnvError(OLD_STYLE)
    return result[0]


def _scalar(reward: Any) -> float:
    if isinstance(reward, float | int):
        return reward
    if reward is None or np.size(reward) != 1:
        raise EnvError(f"the reward must be one number, but it is {reward!r}.")
    return float(np.asarray(reward).item())
