"""The training, validation and test dates of each window of a walk-forward test."""

import numpy as np

from pipeline.errors import ConfigError
from pipeline.tasks.trading.options import PERIODS, Options
from pipeline.tasks.trading.periods import MIN_BARS, start_index
from pipeline.tasks.trading.prices.notes import date_text


def walk_forward_windows(
    dates: np.ndarray, options: Options, count: int, rolling: bool
) -> list[dict[str, str]]:
    """Each window's `train_start`, `validation_start` and `test_start`.

    The options give the first window's. By default the test periods share the later half of the
    dates, and validation is the last quarter of what comes before the first.
    """
    train, validation, test = (start_index(dates, x, key) for key, x in options.starts.items())
    train = train or 0
    test = (train + len(dates)) // 2 if test is None else test
    validation = test - (test - train) // 4 if validation is None else validation
    if min(validation - train, test - validation, (len(dates) - test) // count) < MIN_BARS:
        raise ConfigError(
            f"The {len(dates):,} dates from {date_text(dates[0])} to {date_text(dates[-1])} leave "
            f"fewer than {MIN_BARS} bars for a period of the {count} windows. Check windows, and "
            "env.kwargs.train_start, validation_start and test_start."
        )
    shifts = [(len(dates) - test) * window // count for window in range(count)]
    starts = [(train + shift * rolling, validation + shift, test + shift) for shift in shifts]
    return [
        {f"{name}_start": date_text(dates[bar]) for name, bar in zip(PERIODS, own, strict=True)}
        for own in starts
    ]
