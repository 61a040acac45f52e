"""Each episode is one round trip in one ticker, by limit orders that last for one bar."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from pipeline.errors import ConfigError, EnvError
from pipeline.tasks.trading.fills import fill_limit_orders
from pipeline.tasks.trading.market import Market
from pipeline.tasks.trading.options import LimitOrdersOptions
from pipeline.tasks.trading.simulator import Simulator, bounded_box, within_bounds

WAIT, BUY, SELL = range(3)
_ORDER_MASKS = np.array([[1, 1, 0], [1, 0, 1]], np.int8)  # without a position, and with one
_OFFSET_MASK = np.array([[0], [1], [1]], np.int8)  # waiting has no price


class FlatBars(NamedTuple):
    """All tickers' bars, concatenated ticker by ticker, without the missing ones."""

    ticker: np.ndarray
    date: np.ndarray  # an index into the market's dates
    first: np.ndarray  # where this ticker's bars begin
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    inputs: np.ndarray  # (bars + 1, inputs); the last row is the zeros that pad a window


class LimitOrders(Simulator):
    """Rewards are changes in log wealth, so an episode's sum is its log profit after fees."""

    state_names = ("bar", "first_bar", "last_bar", "entry")

    def __init__(self, market: Market, options: LimitOrdersOptions, count: int) -> None:
        super().__init__(market, count)
        self._options, self.series = options, market.derived(_flat_bars)
        span = market.periods[options.period]
        bars = market.has_bar[span.start : span.stop].sum(0)
        starts = self.series.ticker.searchsorted(np.arange(len(market.tickers)))
        self.period_first = starts + market.has_bar[: span.start].sum(0)  # for each ticker
        self.period_last = self.period_first + bars - 1
        # Cumulative count of starts that leave a full episode. A shorter series has one start.
        self._starts = np.where(bars > 1, np.maximum(bars - options.episode_bars, 1), 0).cumsum()
        if not self._starts[-1]:
            raise ConfigError(f"No ticker has two bars in the {options.period} period.")
        masks: dict[str, spaces.Space] = {
            "order": spaces.MultiBinary(3),
            "offset": spaces.MultiBinary((3, 1)),
        }
        self.observation_space = spaces.Dict(
            bars=bounded_box(options.window_bars, self.series.inputs.shape[1]),
            position=bounded_box(3),
            action_mask=spaces.Dict(masks),
        )
        self.action_space = spaces.Dict(
            order=spaces.Discrete(3), offset=spaces.Box(-1, 1, (1,), np.float32)
        )
        self.bar, self.first_bar, self.last_bar = np.zeros((3, count), np.int64)  # in `series`
        self.entry = np.zeros(count)  # the price paid, or 0 without a position

    def reset(self, row: int, generator: np.random.Generator) -> None:
        drawn = generator.integers(self._starts[-1])
        ticker = int(self._starts.searchsorted(drawn, side="right"))
        earlier = self._starts[ticker - 1] if ticker else 0
        self.reset_at(row, self.period_first[ticker] + drawn - earlier)

    def reset_at(self, rows: Any, bars: Any) -> None:
        last = self.period_last[self.series.ticker[bars]]
        self.bar[rows], self.first_bar[rows], self.entry[rows] = bars, bars, 0
        self.last_bar[rows] = np.minimum(bars + self._options.episode_bars, last)

    def step(self, actions: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        series, options, holding = self.series, self._options, self.entry > 0
        order, offset = np.asarray(actions["order"]), np.asarray(actions["offset"], np.float64)
        if order.shape != holding.shape or offset.size != self.count or np.isnan(offset).any():
            raise EnvError("An action must be {'order': 0, 1 or 2, 'offset': [a number]}.")
        before = series.close[self.bar]
        limit = before * np.exp(options.max_offset * offset.ravel().clip(-1, 1))
        self.bar += 1
        bar, close = self.bar, series.close[self.bar]
        price = fill_limit_orders(
            ~holding, limit, series.open[bar], series.high[bar], series.low[bar]
        )
        filled = (order == np.where(holding, SELL, BUY)) & ~np.isnan(price)  # masked: no fill
        bought, sold, timed_out = filled & ~holding, filled & holding, bar == self.last_bar
        invested = holding | bought
        closed = sold | (invested & timed_out)
        self.buy_price = np.where(bought, price, np.nan)
        self.sell_price = np.where(closed, np.where(sold, price, close), np.nan)
        start = np.where(bought, price * (1 + options.fee), before)
        end = np.where(closed, self.sell_price * (1 - options.fee), close)
        self.entry = np.where(closed, 0, np.where(bought, price, self.entry))
        reward = np.where(invested, np.log(end / start), 0)
        # The time left is observed and the position is closed, so this is no truncation.
        return reward, sold | timed_out, np.zeros(self.count, bool)

    def observe(self) -> dict[str, Any]:
        series, options, holding = self.series, self._options, self.entry > 0
        window = self.bar[:, None] + np.arange(1 - options.window_bars, 1)
        window[window < series.first[self.bar, None]] = -1
        close = series.close[self.bar]
        gain = np.log(close / np.where(holding, self.entry, close))
        # As a share, so that a short period's episodes begin as those in training do.
        time_left = (self.last_bar - self.bar) / (self.last_bar - self.first_bar)
        position = np.stack([holding, gain, time_left], axis=1)
        return {
            "bars": series.inputs[window],
            "position": within_bounds(position.astype(np.float32)),
            "action_mask": {
                "order": _ORDER_MASKS[holding.astype(int)],
                "offset": np.repeat(_OFFSET_MASK[None], self.count, axis=0),
            },
        }


def _flat_bars(market: Market) -> FlatBars:
    ticker, date = np.nonzero(market.has_bar.T)
    first = ticker.searchsorted(ticker)
    open_, high, low, close, volume = (
        values[date, ticker]
        for values in (market.open, market.high, market.low, market.close, market.volume)
    )
    previous = np.maximum(np.arange(len(close)) - 1, first)
    change = np.log(close / close[previous])
    traded = (volume > 0) & (volume[previous] > 0)  # from or to nothing, a log change is infinite
    growth = np.log(np.divide(volume, volume[previous], out=np.ones_like(volume), where=traded))
    ratios = [np.log(price / close) for price in (open_, high, low)]
    inputs = np.zeros((len(close) + 1, 6 + market.features.shape[2]), np.float32)
    for column, values in enumerate([*ratios, change, growth, (growth + change) * traded]):
        inputs[:-1, column] = values
    inputs[:-1, 6:] = market.features[date, ticker]
    return FlatBars(ticker, date, first, open_, high, low, close, within_bounds(inputs))
