"""Trying whether a user's task keeps its simulations apart, as single envs would."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.mujoco.model_edits import NeedsSingleEnvsError
from pipeline.envs.mujoco.task import MujocoTask
from pipeline.envs.mujoco.task_state import TaskState

_STEPS = 4  # before the neighbour begins another episode, and again after
_ROWS = np.arange(2)


def why_rows_interfere(make_pair: Callable[[], MujocoTask]) -> str | None:
    """Plays one simulation beside different neighbours, and expects the same results."""
    random = GlobalRandom(1)
    try:
        with random.only(0), np.errstate(all="ignore"), contextlib.closing(make_pair()) as task:
            return _rehearse(task, random)
    except NeedsSingleEnvsError as error:
        return error.reason
    except Exception:  # perhaps at a forbidden action. If it is a fault, the run will report it
        return None


def _rehearse(task: MujocoTask, random: GlobalRandom) -> str | None:
    state = TaskState(task)
    first = _play(task, random, neighbour=1)
    if not np.isfinite(first).all() and (reason := task.sim.why_nan()):
        return reason
    start = state.state_dict()  # by now the task has all its fields

    def replay(neighbour: int) -> np.ndarray:
        state.load_state_dict(start)
        return _play(task, random, neighbour)

    usual = replay(neighbour=0)  # a twin, beside which it plays as it would alone
    is_affected = not np.array_equal(usual, replay(neighbour=2), equal_nan=True)
    if is_affected and np.array_equal(usual, replay(neighbour=0), equal_nan=True):
        return (
            f"in {type(task).__name__}, one simulation's results depend on the others. Keep each "
            "value of an episode in an array with a row for each simulation"
        )
    return None


def _play(task: MujocoTask, random: GlobalRandom, neighbour: int) -> np.ndarray:
    """All the numbers that the first simulation gives."""
    spaces = [copy.deepcopy(task.action_space) for _ in _ROWS]
    generators = [np.random.default_rng(seed) for seed in (0, neighbour)]
    for space, seed in zip(spaces, (0, neighbour), strict=True):
        space.seed(seed)
    numbers: list[float] = []
    for step in range(2 * _STEPS):
        random.seed(step)
        task.np_random = np.random.default_rng(step)
        if step % _STEPS == 0:
            rows = _ROWS[1:] if step else _ROWS
            task._begin_episodes(rows, [generators[row] for row in rows])
            numbers += _first_numbers(task._observe())
            task.np_random = np.random.default_rng(step)
        batch: Any = create_empty_array(task.action_space, len(_ROWS))
        action = concatenate(task.action_space, [space.sample() for space in spaces], batch)
        outcome = task._advance(action, _ROWS, threads=1)
        numbers += _first_numbers([outcome.observation, outcome.reward, outcome.terminated])
        numbers.append(np.nan if outcome.failed[0] else 0)
    return np.array(numbers)


def _first_numbers(batch: object) -> list[float]:
    if isinstance(batch, dict):
        batch = list(batch.values())
    if isinstance(batch, list | tuple):
        return [number for item in batch for number in _first_numbers(item)]
    return np.asarray(batch, np.float64)[0].ravel().tolist()
