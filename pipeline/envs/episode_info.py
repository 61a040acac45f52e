"""The values of `info` that are logged for each episode."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.config.schema import SUCCESS_KEY, EnvConfig
from pipeline.errors import EnvError
from pipeline.system.flags import all_set, any_set

if TYPE_CHECKING:
    from pipeline.envs.findings import EnvFacts

FAILED_KEY = "simulation_failed"  # true, beside `truncated`, for a step in which it blew up
REWARD_PREFIX = "reward/"  # of the keys that hold the terms of a reward
OLD_TIME_LIMIT_KEY = "TimeLimit.truncated"  # how old Gym said that `done` was no real ending


class EpisodeInfo:
    """A row for each env and a column for each name.

    NaN stands for a key that `info` lacked, and -inf for a value that was NaN or infinite.
    """

    def __init__(self, config: EnvConfig, count: int, facts: "EnvFacts") -> None:
        self.names = facts.info_names(config)
        summed = {*config.info_sum_keys, *facts.reward_keys}
        self._summed = np.array([name in summed for name in self.names])
        # Envs often report these only when there is something to report.
        self._missing_is_zero = self._summed | (np.array(self.names) == SUCCESS_KEY)
        self._values = np.full((count, len(self.names)), np.nan)
        self._seen = np.zeros(len(self.names), bool)

    def is_in(self, info: Mapping[str, Any]) -> bool:
        """Whether `info` has any of the names."""
        return not info.keys().isdisjoint(self.names)

    def read_batch(self, info: Mapping[str, Any]) -> np.ndarray:
        """From a vector env, where `_KEY` may say which envs have reported KEY."""
        values = np.full_like(self._values, np.nan)
        plain = []  # the columns that have a number for every env, and are checked all at once
        for column, name in enumerate(self.names):
            if name not in info:
                continue
            items = info[name]
            is_numbers = isinstance(items, np.ndarray) and items.dtype.kind in "biuf"
            if is_numbers and items.shape == (len(values),) and f"_{name}" not in info:
                values[:, column] = items
                plain.append(column)
            else:
                _read_column(info, name, values[:, column])
        if plain and not (is_finite := np.isfinite(values[:, plain])).all():
            values[:, plain] = np.where(is_finite, values[:, plain], -np.inf)
        return values

    def add(self, values: np.ndarray | None, valid: np.ndarray) -> np.ndarray | None:
        """Take in one step. Returns the episodes' values so far, once the env has given any."""
        if values is not None and not all_set(absent := np.isnan(values)):
            present = ~absent & valid[:, None]
            totals = values + np.where(self._summed & ~np.isnan(self._values), self._values, 0)
            self._values = np.where(present, totals, self._values)
            self._seen |= present.any(axis=0)
        return self.filled(self._values) if any_set(self._seen) else None

    def filled(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values) & self._missing_is_zero & self._seen, 0, values)

    def clear(self, rows: np.ndarray) -> None:
        self._values[rows] = np.nan

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"values": self._values.copy(), "seen": self._seen.copy()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        if state["values"].shape == self._values.shape:  # or else the reward has other terms now
            self._values = state["values"]
            self._seen = state["seen"]


def _read_column(info: Mapping[str, Any], name: str, column: np.ndarray) -> None:
    if np.ndim(info[name]) and len(info[name]) != len(column):
        raise EnvError(f"info['{name}'] must have one value for each env.")
    items = np.broadcast_to(info[name], (len(column), *np.shape(info[name])[1:]))
    rows = np.flatnonzero(info.get(f"_{name}", np.ones(len(column))))
    if items.ndim == 1 and items.dtype.kind in "biuf":
        column[rows] = np.where(np.isfinite(items[rows]), items[rows], -np.inf)
    else:
        column[rows] = [info_number(name, items[row]) for row in rows]


def true_in(info: Mapping[str, Any], key: str, count: int) -> np.ndarray:
    """The envs of a batch for which `info` has this key true."""
    if key not in info:
        return np.zeros(count, bool)
    reported = np.asarray(info.get(f"_{key}", True), bool)
    return np.broadcast_to(np.asarray(info[key], bool) & reported, count)


def info_number(name: str, value: Any) -> float:
    if value is None:
        return np.nan
    try:
        number = as_number(value, f"info['{name}']")
    except EnvError:
        if name == SUCCESS_KEY:  # nobody asked for it, so it must not stop the run
            return np.nan
        raise
    return number if math.isfinite(number) else -np.inf


def as_number(value: Any, what: str) -> float:
    """Also from an array or tensor of one element."""
    if isinstance(value, float | int):
        return value
    try:
        number = (value if hasattr(value, "item") else np.asarray(value)).item()
        if not isinstance(number, str | bytes):
            return float(number)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise EnvError(f"{what} must be one number, but it is {value!r}.")
