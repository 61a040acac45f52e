"""A portfolio. An order decided at one close fills at the next open."""

import numpy as np
from gymnasium import spaces

from pipeline.errors import EnvError
from pipeline.tasks.trading.fills import Fills, fill_margin_orders, fill_market_orders
from pipeline.tasks.trading.indicators import stock_inputs, turbulence
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import StocksOptions
from pipeline.tasks.trading.simulator import Simulator, bounded_box, within_bounds
from pipeline.tasks.trading.sizing import size_orders

_YEAR = np.timedelta64(365, "D")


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
        self.action_space = spaces.Box(options.lowest_action, 1, (width,), np.float32)
        self.bar, self.last_bar = np.zeros((2, count), np.int64)
        self.cash, self.wealth, self.bonus, self.interest = np.zeros((4, count))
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

    def hold(self, bar: int, cash: np.ndarray, held: np.ndarray) -> None:
        """Put every account at that bar's close, with these holdings."""
        self.bar[:], self.last_bar[:], self.cash[:], self.held[:] = bar, self._span[-1], cash, held
        self.wealth = self.cash + self.held @ self.market.last_close[bar]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        before = self.wealth.copy()
        self.trade(self.orders(actions))
        reward = 100 * (self.wealth - before) / self._options.capital
        ruined = (self.wealth <= 0) & self._options.on_margin
        ended = (self.bar == self.last_bar) | ruined
        if self._bonus_discount is None:
            return reward, ruined, ended & ~ruined
        # The bonus replaces the future return, so the episode terminates and is not bootstrapped.
        self.bonus = self._bonus_discount * self.bonus + reward
        return reward + self.bonus * ended, ended, np.zeros(self.count, bool)

    def observe(self) -> np.ndarray:
        width = self.held.shape[1]
        value = self.held * self.market.last_close[self.bar]
        wealth = np.where(self.wealth > 0, self.wealth, np.inf)
        obs = np.empty((self.count, 2 + width + self._inputs.shape[1]), np.float32)
        obs[:, 0], obs[:, 1] = self.cash / wealth, self._turbulent[self.bar]
        obs[:, 2 : 2 + width] = value / wealth[:, None]
        obs[:, 2 + width :] = self._inputs[self.bar]
        within_bounds(obs[:, : 2 + width])
        return obs

    def orders(self, actions: np.ndarray) -> np.ndarray:
        """In shares, from what is known at this close."""
        actions, close = np.asarray(actions, np.float64), self.market.last_close[self.bar]
        if actions.shape != self.held.shape or np.isnan(actions).any():
            raise EnvError(f"An action must be {self.held.shape[1]} numbers, one for each ticker.")
        orders = size_orders(actions, self.held, self.wealth, close, self._options)
        return np.where(self._turbulent[self.bar, None], -self.held, orders)

    def trade(self, orders: np.ndarray) -> None:
        """Go on to the next bar: pay for what was borrowed until then, and fill at its open."""
        market, options = self.market, self._options
        if options.on_margin:
            short = np.vecdot(np.maximum(-self.held, 0), market.last_close[self.bar])
            years = (market.dates[self.bar + 1] - market.dates[self.bar]) / _YEAR
            self.interest = options.borrow_rate * years * (short + np.maximum(-self.cash, 0))
            self.cash = self.cash - self.interest
        self.cash, self.fills = self.fill(orders, self._quotes[self.bar + 1])
        self.bar += 1
        self.held += self.fills.shares
        self.wealth = self.cash + np.vecdot(self.held, market.last_close[self.bar])

    def fill(self, orders: np.ndarray, quotes: np.ndarray) -> tuple[np.ndarray, Fills]:
        """The cash and the fills that these orders would give."""
        options, book = self._options, (self.cash, self.held, orders, quotes)
        if not options.on_margin:
            return fill_market_orders(*book, options.fee, options.slippage, options.fractional)
        closes, costs = self.market.last_close[self.bar], (options.fee, options.slippage)
        return fill_margin_orders(*book, closes, *costs, options.max_leverage, options.fractional)

    def _random_holdings(self, bar: int, generator: np.random.Generator) -> np.ndarray:
        has_bar = self.market.has_bar[bar]
        weights = generator.exponential(size=len(has_bar)) * has_bar
        value = self._options.capital * generator.random() * weights / weights.sum()
        shares = value * self._options.max_leverage / np.where(has_bar, self.market.close[bar], 1)
        if self._options.shorting:
            shares *= generator.choice([-1, 1], len(shares))
        return shares if self._options.fractional else np.trunc(shares)


def _flat_inputs(market: Market) -> np.ndarray:
    return within_bounds(stock_inputs(market)).reshape(len(market.dates), -1)


def _quotes(market: Market) -> np.ndarray:
    return np.nan_to_num(market.open)
