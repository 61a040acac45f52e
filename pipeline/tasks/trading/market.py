"""Prices on one calendar, with their periods, shared by all the envs of a process."""

import copy
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pipeline.tasks.tables.table import DataError
from pipeline.tasks.trading.options import PERIODS, Options
from pipeline.tasks.trading.periods import require_bars, split_periods
from pipeline.tasks.trading.prices.notes import date_text
from pipeline.tasks.trading.prices.reading import LIMITS, price_files, read_prices

T = TypeVar("T")
Scalers = Mapping[str, Mapping[str, float]]  # feature -> its mean and standard deviation
_FEATURE_CLIP = 10.0


class Market:
    """Arrays are (dates, tickers), with NaN where a ticker has no bar."""

    def __init__(
        self,
        bars: pd.DataFrame,
        validation_start: object = None,
        test_start: object = None,
        scalers: Scalers | None = None,
        train_start: object = None,
    ) -> None:
        """`bars` is what `read_prices` returns. `scalers` default to the training period's."""
        rows, dates = bars["date"].factorize(sort=True)
        places, tickers = bars["ticker"].factorize(sort=True)
        if len(dates) * len(tickers) > LIMITS.rows:
            raise DataError(
                f"{len(tickers):,} tickers on {len(dates):,} dates are over the limit of "
                f"{LIMITS.rows:,} bars. Use fewer, and check that their bars share their times."
            )
        self.dates: np.ndarray = dates.to_numpy("M8[us]")
        self.tickers: list[str] = tickers.tolist()
        self._fields = {
            name: np.full((len(dates), len(tickers)), np.nan) for name in bars.columns[2:]
        }
        for name, values in self._fields.items():
            values[rows, places] = bars[name]
        self.open, self.high, self.low, self.close, self.volume, *_ = self._fields.values()
        self.has_bar = ~np.isnan(self.close)
        self.last_close = forward_fill(self.close)  # 0 before a ticker lists
        self.periods = split_periods(self.dates, validation_start, test_start, train_start)
        self.scalers = dict(scalers or {})
        self.features = np.zeros((*self.close.shape, len(bars.columns) - 7), np.float32)
        for index, name in enumerate(bars.columns[7:]):
            self.features[..., index] = self._scaled(name)
        self._derived: dict[Callable[..., Any], Any] = {}

    def derived(self, compute: Callable[["Market"], T]) -> T:
        """`compute(self)`, cached for all the envs on this market."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return self._derived[compute]

    def tested_on(self, span: range) -> "Market":
        """The same prices and scalers, with another test period."""
        market = copy.copy(self)
        market.periods = self.periods | {"test": span}
        return market

    def provenance(self) -> dict[str, Any]:
        return {
            "checksum": self.checksum(len(self.dates)),
            "checksum_before_test": self.checksum(self.periods["test"].start),
            "tickers": self.tickers,
            "periods": {name: self.date_range(name) for name in PERIODS},
            "bar_seconds": self.bar_seconds,
            "scalers": self.scalers,
            "layout_checked": True,
        }

    def date_range(self, period: str) -> list[str]:
        span = self.periods[period]
        return [date_text(self.dates[span[0]]), date_text(self.dates[span[-1]])]

    @property
    def bar_seconds(self) -> float:
        return float(np.median(np.diff(self.dates) / np.timedelta64(1, "s")))

    def checksum(self, bars: int) -> str:
        """Hashes the values, so it does not depend on the file's format."""
        digest = hashlib.sha256(json.dumps(self.tickers).encode() + self.dates[:bars].tobytes())
        for values in self._fields.values():
            digest.update(np.nan_to_num(values[:bars], nan=-1.0).astype("<f4"))
        return digest.hexdigest()

    def _scaled(self, name: str) -> np.ndarray:
        """Standardised by expanding statistics of the training rows, to avoid look-ahead."""
        values = self._fields[name]
        mean, std = np.zeros((2, len(values), 1))
        seen = 0
        if name not in self.scalers:
            seen = self.periods["train"].stop
            if np.isnan(values[:seen]).all():
                raise DataError(f"features: '{name}' has no value in the training period.")
            mean[:seen, 0], std[:seen, 0] = _expanding_moments(values[:seen])
            self.scalers[name] = {
                "mean": float(mean[seen - 1, 0]),
                "deviation": float(std[seen - 1, 0]),
            }
        mean[seen:], std[seen:] = self.scalers[name]["mean"], self.scalers[name]["deviation"]
        scaled = (values - mean) / np.where(std > 0, std, np.inf)
        return forward_fill(scaled.clip(-_FEATURE_CLIP, _FEATURE_CLIP))


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Each gap takes the latest earlier value in its column, or else 0."""
    return np.ascontiguousarray(pd.DataFrame(values).ffill().fillna(0.0).to_numpy())


def load_market(options: Options) -> Market:
    """Cached until the files change, so they are read and warned about once."""
    path = None if options.data is None else Path(options.data).expanduser().absolute()
    stats = [] if path is None else [(file, file.stat()) for file in price_files(path)]
    version = tuple((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats)
    reading = json.dumps(options.reading, default=str)
    return _cached_market(path, version, reading, **options.starts)


def read_for_training(path: str | PathLike | None, reading: Mapping[str, Any]) -> pd.DataFrame:
    try:
        return read_prices(path, **reading)
    except DataError as error:
        if option := re.search(r"the option (\w+)", str(error)):
            raise DataError(f"{error}\nFor training, its key is env.kwargs.{option[1]}.") from None
        raise


@functools.lru_cache(maxsize=2)
def _cached_market(path: Path | None, version: object, reading: str, **starts: Any) -> Market:
    bars = read_for_training(path, json.loads(reading))
    dates = bars["date"].unique().to_numpy()
    require_bars(dates, split_periods(dates, **starts), PERIODS)
    return Market(bars, **starts)


def _expanding_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = ~np.isnan(values)
    origin = values[known][0]  # sums of squares about zero would lose a large feature's digits
    offsets, count = np.where(known, values - origin, 0), np.maximum(known.sum(1).cumsum(), 1)
    mean = offsets.sum(1).cumsum() / count
    variance = (offsets**2).sum(1).cumsum() / count - mean**2
    return origin + mean, np.sqrt(np.maximum(variance, 0))
