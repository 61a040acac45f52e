"""A batch of accounts in one market. The single env, vector env and backtest all use it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

from pipeline.tasks.trading.market import Market

OBSERVATION_BOUND = 100.0  # only faulty prices come near it


class Simulator(ABC):
    observation_space: spaces.Space
    action_space: spaces.Space
    state_names: tuple[str, ...]  # the arrays, with a row for each account, that a step changes

    def __init__(self, market: Market, count: int) -> None:
        self.market, self.count = market, count

    @abstractmethod
    def reset(self, row: int, generator: np.random.Generator) -> None:
        """Start an episode in one account."""

    @abstractmethod
    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fill the orders on the next bar. Returns rewards, terminations and truncations."""

    @abstractmethod
    def observe(self) -> Any:
        """A new batch of observations."""


def bounded_box(*shape: int) -> spaces.Box:
    return spaces.Box(-OBSERVATION_BOUND, OBSERVATION_BOUND, shape, np.float32)


def within_bounds(values: np.ndarray) -> np.ndarray:
    return values.clip(-OBSERVATION_BOUND, OBSERVATION_BOUND, out=values)
