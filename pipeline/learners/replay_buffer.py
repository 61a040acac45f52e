"""The replay buffer: a ring of rows for each env, in which a step's successor is the next row.

A stack of frames is stored as its newest frame, and rebuilt from the rows before it. Some rows
are therefore not steps: an episode begins with rows for the older frames of its first stack,
and one that is truncated ends with a row for its final observation. For hindsight, so does one
that terminates.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pipeline.errors import EnvError
from pipeline.learners.priorities import Priorities
from pipeline.learners.replay_files import ReplayFiles
from pipeline.rl.data import Observations, Rollout, Transitions
from pipeline.rl.robust_moments import float32_origin
from pipeline.spaces.layout import Layout, take_rows
from pipeline.spaces.observations import Arrays
from pipeline.system.machine import available_memory, require_memory
from pipeline.system.tensors import map_leaves

SMALLEST_PRIORITY = 1e-3  # so that a step with no error is still seen again
_FALSE_ORIGIN_RATIO = 100

Limiter = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of rewards, and whether each ended


class ReplayBuffer:
    def __init__(self, layout: Layout, env_num: int, size: int, nstep: int, stacked: bool) -> None:
        self._stacks = layout.stack_depths() if stacked else {}
        self._nstep = nstep
        self._context = max(self._stacks.values(), default=1) - 1
        self._length = max(size // env_num, nstep + self._context + 2)
        rows = env_num * self._length
        _require_room(size, layout, self._stacks)
        self._obs: Arrays = {}
        for key in layout.keys:
            shape = layout.dtype[key].shape
            if key in self._stacks:
                shape = shape[1:]
            self._obs[key] = np.zeros((rows, *shape), _stored_dtype(layout, key))
        # Numbers are kept in float32, less an origin that the first rollout decides.
        self._numbers = [key for key in layout.keys if layout.dtype[key].base == np.float64]
        self._origins: Arrays = {}
        self._action = np.zeros((rows, layout.codec.width), np.float32)
        self._reward = np.zeros(rows, np.float32)
        self._terminated = np.zeros(rows, bool)
        self._ended = np.zeros(rows, bool)
        # Above 0 only for a step that is whole: its frames and its successor are all here.
        self._priorities = Priorities(rows)
        self._highest = 1.0
        self._head = np.arange(env_num) * self._length  # the row that each env wrote last
        self._waiting = np.zeros(env_num, bool)  # that row is a step without its successor yet
        self._last_rows: np.ndarray | None = None  # of each episode, once they are asked for
        columns = {f"obs/{key}": values for key, values in self._obs.items()}
        columns |= {"action": self._action, "reward": self._reward}
        columns |= {"terminated": self._terminated, "ended": self._ended}
        self.files = ReplayFiles(columns)

    @property
    def can_sample(self) -> bool:
        return self._priorities.total > 0

    def add(self, rollout: Rollout, keeps_terminal_obs: bool = False) -> None:
        steps = map_leaves(vars(rollout), torch.Tensor, lambda tensor: tensor.cpu().numpy())
        self._last_rows = None
        for key in self._numbers:
            if key not in self._origins:
                self._origins[key] = float32_origin(steps["obs"][key][steps["valid"]])
            elif self._origins[key].any():
                self._drop_false_origins(key, steps["obs"][key][steps["valid"]])
        final_row = steps["final"].cumsum().reshape(steps["final"].shape) - 1
        for t, (first, valid) in enumerate(zip(steps["first"], steps["valid"], strict=True)):
            self._waiting &= ~first  # after a resume, a new episode may follow an unfinished one
            envs = np.flatnonzero(valid | self._waiting)
            self._append(envs, {key: obs[t, envs] for key, obs in steps["obs"].items()})

            envs = np.flatnonzero(valid)
            rows = self._head[envs]
            terminated = steps["terminated"][t, envs]
            self._action[rows] = steps["action"][t, envs]
            self._reward[rows] = steps["reward"][t, envs]
            self._terminated[rows] = terminated
            self._ended[rows] = terminated | steps["truncated"][t, envs]
            self._waiting[envs] = ~terminated | keeps_terminal_obs
            self.files.changed[rows] = True
            self._priorities.set(rows[terminated], self._highest)

            ended = (steps["terminated"][t] | steps["truncated"][t]) & steps["final"][t]
            envs = np.flatnonzero(ended & self._waiting)
            self._append(envs, take_rows(steps["final_obs"], final_row[t, envs]))

    def sample(
        self,
        count: int,
        rng: np.random.Generator,
        beta: float,
        limited: Limiter | None = None,
        batches: int = 1,
    ) -> tuple[np.ndarray, Transitions]:
        """Draw rows, and up to n steps from each: fewer at an episode's end or the write head."""
        priorities = self._priorities.weights
        rows = self._priorities.draw(count, rng, batches)
        rewards = np.zeros((count, self._nstep), np.float32)
        ended = np.zeros((count, self._nstep), bool)
        steps = np.zeros(count, np.int64)
        terminated = np.zeros(count, bool)
        at = rows
        for ahead in range(self._nstep):
            going = (priorities[at] > 0) & ~terminated
            rewards[going, ahead] = self._reward[at[going]]
            ended[:, ahead] = self._ended[at]
            steps[going] += 1
            terminated |= going & self._terminated[at]
            at = np.where(going & ~terminated, self.shifted(at, 1), at)
        if limited is not None:
            rewards = limited(rewards, ended)
        weight = (priorities[rows].min() / priorities[rows]) ** beta
        return rows, Transitions(
            obs=self.observations(rows),
            next_obs=self.observations(at),
            action=torch.from_numpy(self._action[rows]),
            rewards=torch.from_numpy(rewards),
            steps=torch.from_numpy(steps),
            terminated=torch.from_numpy(terminated),
            weight=torch.from_numpy(weight.astype(np.float32)),
        )

    def observations(self, rows: np.ndarray) -> Observations:
        return {key: torch.from_numpy(self.field(key, rows)) for key in self._obs}

    def field(self, key: str, rows: np.ndarray) -> np.ndarray:
        """Return one field of these rows' observations."""
        if key in self._stacks:
            return self._frames(key, rows, self._stacks[key])
        values = self._obs[key][rows]
        if key in self._origins and self._origins[key].any():
            return values.astype(np.float64) + self._origins[key]
        return values

    def shifted(self, rows: np.ndarray, by: np.ndarray | int) -> np.ndarray:
        """Move along each row's own ring."""
        return rows - rows % self._length + (rows + by) % self._length

    def later_rows(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each step, draw one of the observations that follow it in its episode so far."""
        if self._last_rows is None:
            is_whole = self._priorities.weights[: len(self._reward)].reshape(-1, self._length) > 0
            self._last_rows = np.flatnonzero(~is_whole & np.roll(is_whole, 1, axis=1))
        ring_start = rows - rows % self._length
        index = self._last_rows.searchsorted(rows)
        wraps = index == self._last_rows.searchsorted(ring_start + self._length)
        index[wraps] = self._last_rows.searchsorted(ring_start[wraps])
        rows_left = (self._last_rows[index] - rows) % self._length
        return self.shifted(rows, 1 + rng.integers(rows_left))

    def prioritise(self, rows: np.ndarray, priorities: np.ndarray) -> None:
        priorities = np.fmax(priorities, SMALLEST_PRIORITY)
        self._priorities.set(rows, priorities)
        self._highest = max(self._highest, float(priorities.max()))

    def state_dict(self, folder: Path) -> dict[str, Any]:
        """Return all but the rows themselves, which this writes to files in `folder`."""
        weights = self._priorities.weights
        is_whole = weights > 0
        priorities = weights[is_whole]
        if (priorities == self._highest).all():  # as without learner.priority
            priorities = priorities[:1]
        return {
            "files": self.files.save(folder),
            "origins": self._origins,
            "is_whole": np.packbits(is_whole),
            "priorities": priorities,
            "highest": self._highest,
            "head": self._head,
            "waiting": self._waiting,
        }

    def load_state_dict(self, state: dict[str, Any], folder: Path) -> None:
        self.files.load(folder, state["files"])
        self._origins = state["origins"]
        whole_rows = np.flatnonzero(np.unpackbits(state["is_whole"]))
        self._priorities.set(whole_rows, state["priorities"])
        self._highest = state["highest"]
        self._head = state["head"]
        self._waiting = state["waiting"]

    def _drop_false_origins(self, key: str, samples: np.ndarray) -> None:
        """A glitch that filled the first rollout would round away the values that follow it."""
        origin = self._origins[key]
        if not len(samples):
            return
        is_nearer_zero = np.abs(samples).max(axis=0) < np.abs(origin) / _FALSE_ORIGIN_RATIO
        is_false = is_nearer_zero & (np.ptp(samples, axis=0) > 0)
        if is_false.any():
            written = self.files.written()
            self._obs[key][written] += np.where(is_false, origin, 0)
            self.files.changed[written] = True
            self._origins[key] = np.where(is_false, 0, origin)

    def _append(self, envs: np.ndarray, obs: Arrays) -> None:
        """A row for each of these envs, which completes the step that was waiting for it."""
        if not len(envs):
            return
        waiting = self._waiting[envs]
        completed = self._head[envs[waiting]]
        for key, depth in self._stacks.items():
            if not np.array_equal(self._frames(key, completed, depth - 1), obs[key][waiting, :-1]):
                raise EnvError(
                    f"'{key}' is not a stack of frames that moves on by one each step. "
                    "Set learner.stacked_frames=false."
                )
        for age in range(self._context, 0, -1):
            older = {
                key: obs[key][~waiting, max(0, d - 1 - age)] for key, d in self._stacks.items()
            }
            self._write(envs[~waiting], older)
        self._write(
            envs, {key: obs[key][:, -1] if key in self._stacks else obs[key] for key in obs}
        )
        self._priorities.set(completed, self._highest)
        self._waiting[envs] = False

    def _write(self, envs: np.ndarray, values: Arrays) -> None:
        if len(envs):
            rows = self.shifted(self._head[envs], 1)
            self._head[envs] = rows
            # The step that was here is gone, and so are those whose stacks reach back to it.
            self._priorities.set(self.shifted(rows[:, None], np.arange(self._context + 1)), 0)
            self.files.changed[rows] = True
            for key, value in values.items():
                self._obs[key][rows] = value - self._origins[key] if key in self._origins else value

    def _frames(self, key: str, rows: np.ndarray, depth: int) -> np.ndarray:
        return self._obs[key][self.shifted(rows[:, None], np.arange(1 - depth, 1))]


def _stored_dtype(layout: Layout, key: str) -> np.dtype:
    dtype = layout.dtype[key].base
    return np.dtype(np.float32) if dtype == np.float64 else dtype


def _require_room(size: int, layout: Layout, stacks: dict[str, int]) -> None:
    row_bytes = 4 * layout.codec.width + 27  # action, reward, flags, priority, its sum and its file
    for key in layout.keys:
        values = math.prod(layout.dtype[key].shape) // stacks.get(key, 1)
        row_bytes += values * _stored_dtype(layout, key).itemsize
    fits = int(0.9 * available_memory()) // row_bytes  # the rest of the run needs some too
    remedy = f"learner.replay_buffer_size={fits} would fit."
    require_memory(size * row_bytes, f"A replay of {size:,} steps", remedy)
