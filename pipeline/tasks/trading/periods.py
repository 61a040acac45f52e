"""Splitting time into training, validation and test periods."""

import re

import numpy as np
import pandas as pd

from pipeline.errors import ConfigError
from pipeline.tasks.trading.options import PERIODS
from pipeline.tasks.trading.prices.notes import date_text

MIN_BARS = 2  # one to decide on, and one to fill the order


def split_periods(
    dates: np.ndarray, validation_start: object, test_start: object, train_start: object = None
) -> dict[str, range]:
    """Each period's indices in `dates`. A start that is not given follows a 60:20:20 split."""
    first, end = start_index(dates, train_start, "train_start") or 0, len(dates)
    validation = start_index(dates, validation_start, "validation_start")
    test = start_index(dates, test_start, "test_start")
    if validation is None:
        validation = first + ((end - first) * 3 // 5 if test is None else (test - first) * 3 // 4)
        test = first + (end - first) * 4 // 5 if test is None else test
    elif test is None:
        test = (validation + end) // 2
    spans = (range(first, validation), range(validation, test), range(test, end))
    return dict(zip(PERIODS, spans, strict=True))


def require_bars(dates: np.ndarray, periods: dict[str, range], names: tuple[str, ...]) -> None:
    for name in names:
        if len(periods[name]) < MIN_BARS:
            raise ConfigError(
                f"The {name} period needs at least {MIN_BARS} bars, and has "
                f"{len(periods[name])}. The prices have {len(dates):,}, from {date_text(dates[0])} "
                f"to {date_text(dates[-1])}. Check that train_start, validation_start and "
                "test_start follow one another."
            )


def start_index(dates: np.ndarray, start: object, option: str) -> int | None:
    if start is None:
        return None
    try:
        if not re.match(r"\d{4}(-|$|\d{4}$)", str(start)):
            raise ValueError
        moment = pd.Timestamp(str(start))
    except ValueError:
        raise ConfigError(f"{option} must be a date such as 2016-01-31, not {start!r}.") from None
    return int(np.searchsorted(dates, moment.to_datetime64().astype("M8[us]")))
