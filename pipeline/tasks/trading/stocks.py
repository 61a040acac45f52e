"""A long-only portfolio. An order decided at one close fills at the next open."""

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.tasks.trading.fills import fill_market_orders
from pipeline.tasks.trading.indicators import stock_inputs, turbulence
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.simulator import Simulator, bounded_box, within_bounds


class Stocks(Simulator):
    """Rewards are changes in wealth, in percent of the capital."""

    state_names = ("bar", "last_bar", "cash", "held", "wealth", "bonus")

    def __init__(self, market: Market, options: StocksOptions, count: int) -> None:
        super().__init__(market, count)
        self._options, self._span = options, market.periods[options.period]
        self._training = options.period == "train"
        self._bonus_discount = options.bonus_discount if self._training else None
        self._inputs, self._quotes = market.derived(_flat_inputs), market.derived(_quotes)
        threshold = (
            options.turbulence_threshold if self._training else options.eval_turbulence_threshold
        )
        self._turbulent = np.zeros(len(market.dates), bool)
        if threshold is not None:
            self._turbulent = market.derived(turbulence) > threshold
        width = len(market.tickers)
        self.observation_space = bounded_box(2 + width + self._inputs.shape[1])
        self.action_space = spaces.Box(-1, 1, (width,), np.float32)
        self.bar, self.last_bar = np.zeros((2, count), np.int64)
        self.cash, self.wealth, self.bonus = np.zeros((3, count))
        self.held = np.zeros((count, width))

    def reset(self, row: int, generator: np.random.Generator) -> None:
        options, first, last = self._options, self._span[0], self._span[-1]
        self.held[row] = 0
        if self._training:
            length = min(options.episode_bars or last - first, last - first)
            if options.random_start:
                first = int(generator.integers(first, last - length + 1))
                self.held[row] = self._random_holdings(first, generator)
            last = first + length
        self.bar[row], self.last_bar[row] = first, last
        self.cash[row] = options.capital - self.held[row] @ self.market.last_close[first]
        self.wealth[row], self.bonus[row] = options.capital, 0

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        options, orders = self._options, self._orders(actions)
        self.bar += 1
        self.cash, self.fills = fill_market_orders(
            self.cash, self.held, orders, self._quotes[self.bar], options.fee, options.slippage
        )
        self.held += self.fills.shares
        wealth = self.cash + np.vecdot(self.held, self.market.last_close[self.bar])
        reward, self.wealth = 100 * (wealth - self.wealth) / options.capital, wealth
        ended, never = self.bar == self.last_bar, np.zeros(self.count, bool)
        if self._bonus_discount is None:
            return reward, never, ended
        # The bonus replaces the future return, so the episode terminates and is not bootstrapped.
        self.bonus = self._bonus_discount * self.bonus + reward
        return reward + self.bonus * ended, ended, never

    def observe(self) -> np.ndarray:
        width = self.held.shape[1]
        obs = np.empty((self.count, 2 + width + self._inputs.shape[1]), np.float32)
        obs[:, 0], obs[:, 1] = self.cash / self.wealth, self._turbulent[self.bar]
        obs[:, 2 : 2 + width] = self.held * self.market.last_close[self.bar] / self.wealth[:, None]
        obs[:, 2 + width :] = self._inputs[self.bar]
        return obs

    def _orders(self, actions: np.ndarray) -> np.ndarray:
        """In shares, from what is known at this close."""
        options, close = self._options, self.market.last_close[self.bar]
        actions = np.asarray(actions, np.float64)
        if actions.shape != self.held.shape or np.isnan(actions).any():
            raise EnvError(f"An action must be {self.held.shape[1]} numbers, one for each ticker.")
        if options.order_shares is None:
            value = self.wealth[:, None] * (options.order_size / close.shape[1])
            most = np.divide(value, close, out=np.zeros_like(close), where=close > 0)
        else:
            most = options.order_shares * (close > 0)
        orders = np.rint(actions.clip(-1, 1) * most)
        return np.where(self._turbulent[self.bar, None], -self.held, orders)

    def _random_holdings(self, bar: int, generator: np.random.Generator) -> np.ndarray:
        has_bar = self.market.has_bar[bar]
        weights = generator.exponential(size=len(has_bar)) * has_bar
        value = self._options.capital * generator.random() * weights / weights.sum()
        return np.floor(value / np.where(has_bar, self.market.close[bar], 1))


def _flat_inputs(market: Market) -> np.ndarray:
    return within_bounds(stock_inputs(market)).reshape(len(market.dates), -1)


def _quotes(market: Market) -> np.ndarray:
    return np.nan_to_num(market.open)
