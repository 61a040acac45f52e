"""The simulators as Gymnasium envs, single and vectorised."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pipeline.errors import EnvError
from pipeline.system.messages import logger
from pipeline.tasks.trading.limit_orders import LimitOrders
from pipeline.tasks.trading.market import load_market
from pipeline.tasks.trading.options import LimitOrdersOptions, Options, StocksOptions
from pipeline.tasks.trading.simulator import Simulator
from pipeline.tasks.trading.sizing import expensive_shares
from pipeline.tasks.trading.stocks import Stocks

_NOT_RESET = "Call reset() before the first step, and after an episode ends."


class _TradingEnv:
    options_class: type[Options]
    simulator_class: Callable[..., Simulator]

    def _make_simulator(self, keywords: Mapping[str, Any], count: int) -> Simulator:
        options = self.options_class.from_keywords(keywords)
        market = load_market(options)
        if isinstance(options, StocksOptions) and options.period == "train":
            warnings = (expensive_shares(market, options, span) for span in market.periods.values())
            _warn_once(next(filter(None, warnings), None))
        self._simulator, self.tickers = self.simulator_class(market, options, count), market.tickers
        return self._simulator

    def provenance(self) -> dict[str, Any]:
        return self._simulator.market.provenance()


class _SingleEnv(_TradingEnv, gym.Env):
    def __init__(self, **keywords: Any) -> None:
        simulator, self._running = self._make_simulator(keywords, 1), False
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reset(0, self.np_random)
        self._running = True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise EnvError(_NOT_RESET)
        batch = _map(lambda part: np.asarray(part)[None], action)
        reward, terminated, truncated = (values.item() for values in self._simulator.step(batch))
        self._running = not (terminated or truncated)
        return self._observe(), reward, terminated, truncated, {}

    def _observe(self) -> Any:
        return _map(lambda batch: batch[0], self._simulator.observe())


class _VectorEnv(_TradingEnv, VectorEnv):
    """Env i plays as a single env would after `reset(seed=seed + i)`, as Gymnasium has it."""

    def __init__(self, num_envs: int = 1, **keywords: Any) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        simulator, self.num_envs = self._make_simulator(keywords, num_envs), num_envs
        self.single_observation_space = simulator.observation_space
        self.single_action_space = simulator.action_space
        self.observation_space = batch_space(simulator.observation_space, self.num_envs)
        self.action_space = batch_space(simulator.action_space, self.num_envs)
        self._generators: list[np.random.Generator] = []

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None or not self._generators:
            seeds = [None] * self.num_envs if seed is None else seed
            seeds = seeds if isinstance(seeds, Sequence) else range(seeds, seeds + self.num_envs)
            self._generators = [np.random.default_rng(own) for own in seeds]
        for row, generator in zip(range(self.num_envs), self._generators, strict=True):
            self._simulator.reset(row, generator)
        return self._simulator.observe(), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._generators:
            raise EnvError(_NOT_RESET)
        simulator, info = self._simulator, {}
        reward, terminated, truncated = simulator.step(actions)
        if (ended := terminated | truncated).any():
            info = {"final_obs": simulator.observe(), "_final_obs": ended}
            for row in np.flatnonzero(ended).tolist():
                simulator.reset(row, self._generators[row])
        return simulator.observe(), reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        simulator = self._simulator
        state = {name: getattr(simulator, name).copy() for name in simulator.state_names}
        streams = [generator.bit_generator.state for generator in self._generators]
        return state | {"generators": json.dumps(streams)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self._simulator.state_names:
            getattr(self._simulator, name)[:] = state[name]
        self._generators = [np.random.default_rng(0) for _ in range(self.num_envs)]
        for generator, saved in zip(self._generators, json.loads(state["generators"]), strict=True):
            generator.bit_generator.state = saved


class StocksEnv(_SingleEnv):
    options_class, simulator_class = StocksOptions, Stocks


class StocksVectorEnv(_VectorEnv):
    options_class, simulator_class = StocksOptions, Stocks


class LimitOrdersEnv(_SingleEnv):
    options_class, simulator_class = LimitOrdersOptions, LimitOrders


class LimitOrdersVectorEnv(_VectorEnv):
    options_class, simulator_class = LimitOrdersOptions, LimitOrders


@functools.lru_cache(maxsize=1)  # a run makes its env several times
def _warn_once(message: str | None) -> None:
    if message is not None:
        logger.warning(message)


def _map(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: _map(function, item) for key, item in tree.items()}
    return function(tree)
