"""The values of `info` that are logged for each episode."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.config.schema import SUCCESS_KEY, EnvConfig
from pipeline.errors import EnvError
from pipeline.system.flags import all_set, any_set

FAILED_KEY = "simulation_failed"  # true, beside `truncated`, for a step in which it blew up
OLD_TIME_LIMIT_KEY = "TimeLimit.truncated"  # how old Gym said that `done` was no real ending


class EpisodeInfo:
    """A row for each env and a column for each name.

    NaN stands for a key that `info` lacked, and -inf for a value that was NaN or infinite.
    """

    def __init__(self, config: EnvConfig, count: int) -> None:
        self.names = config.info_names
        self._summed = np.array([name in config.info_sum_keys for name in self.names])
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
        for column, name in enumerate(self.names):
            if name in info:
                if np.ndim(info[name]) and len(info[name]) != len(values):
                    raise EnvError(f"info['{name}'] must have one value for each env.")
                items = np.broadcast_to(info[name], (len(values), *np.shape(info[name])[1:]))
                rows = np.flatnonzero(info.get(f"_{name}", np.ones(len(values))))
                if items.ndim == 1 and items.dtype.kind in "biuf":
                    values[rows, column] = np.where(np.isfinite(items[rows]), items[rows], -np.inf)
                else:
                    values[rows, column] = [info_number(name, items[row]) for row in rows]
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
        self._values = state["values"]
        self._seen = state["seen"]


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
